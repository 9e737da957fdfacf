//! A history as lanes of marks. Marks that would touch are joined, so its size does not grow with the history.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use volquake_history::*;

use super::{
    MOST_FINDINGS,
    account::{describe, offends},
};
use crate::text::{counted, listed, shortened};

/// Marks of one kind are joined if they are closer than this part of the whole.
const RESOLUTION: u64 = 150;
/// In microseconds. Writes that are closer than this are one stretch of writing.
const WRITE_GAP: u64 = 300_000;
const MOST_LANES: usize = 8;
const MOST_VOLUMES: usize = 8;
const MOST_ROWS: usize = 24;
/// The lane of whatever is not on one node.
const CLUSTER: &str = "cluster";

const LEGEND: [(&str, &str); 9] = [
    ("fault", "fault"),
    ("down", "node not Ready"),
    ("call", "CSI call"),
    ("error", "failed call"),
    ("offence", "offending call"),
    ("mount", "mounted"),
    ("acked", "acknowledged writes"),
    ("refused", "refused or unanswered writes"),
    ("lost", "lost writes"),
];

pub(super) struct Timeline {
    /// Each as its place in percent and its label, as are `flags`, which are the findings.
    pub ticks: Vec<(f64, String)>,
    pub flags: Vec<(f64, String)>,
    pub lanes: Vec<(String, Vec<Row>)>,
    /// Whether there were more nodes, volumes or faults than it shows.
    pub abridged: bool,
}

pub(super) struct Row {
    pub label: String,
    pub marks: Vec<Mark>,
}

pub(super) struct Mark {
    pub class: &'static str,
    pub left: f64,
    pub width: f64,
    pub text: String,
}

/// The order of rows in a lane. Within a band, they are in the order of their first marks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Band {
    Faults,
    Calls,
    Volumes,
}

/// A lane, a band and a row's label.
type Place<'a> = (&'a str, Band, &'a str);
/// From, to and what.
type Span<T> = (At, At, T);

struct Canvas<'a> {
    facts: &'a Facts,
    end: u64,
    lanes: BTreeMap<String, BTreeMap<(Band, String), Vec<Mark>>>,
}

impl Canvas<'_> {
    fn percent(&self, at: At) -> f64 {
        at.0 as f64 * 100.0 / self.end as f64
    }

    fn draw<T>(
        &mut self,
        place: Place,
        class: &'static str,
        mut spans: Vec<Span<T>>,
        say: impl Fn(&[Span<T>]) -> String,
    ) {
        let is_write = matches!(class, "acked" | "lost" | "refused");
        let gap = (self.end / RESOLUTION).max(if is_write { WRITE_GAP } else { 0 });
        spans.sort_by_key(|(from, ..)| *from);
        let mut rest = spans.as_slice();
        while let [(from, first_end, _), ..] = *rest {
            let mut to = first_end;
            let touching =
                |span: &&Span<T>| (span.0.0 <= to.0.saturating_add(gap)).then(|| to = to.max(span.1)).is_some();
            let joined;
            (joined, rest) = rest.split_at(rest.iter().take_while(touching).count());
            let when = format!("{:.2} to {:.2} s", from.seconds_since(At(0)), to.seconds_since(At(0)));
            let (left, text) = (self.percent(from), shortened(&format!("{when}: {}", say(joined)), 500));
            let mark = Mark { class, left, width: (self.percent(to) - left).max(0.0), text };
            let (lane, band, label) = place;
            self.lanes.entry(lane.into()).or_default().entry((band, label.into())).or_default().push(mark);
        }
    }

    fn faults(&mut self) {
        let (facts, mut rows) = (self.facts, BTreeMap::<_, Vec<_>>::new());
        for FaultSpan { fault: Fault { kind, target }, began, healed } in &facts.faults {
            let on_node = facts.nodes.contains_key(target);
            let row = if on_node { (target.as_str(), kind.to_string()) } else { (CLUSTER, format!("{kind} {target}")) };
            rows.entry(row).or_default().push((*began, healed.unwrap_or(facts.now), ()));
        }
        for ((lane, label), spans) in rows {
            self.draw((lane, Band::Faults, &label), "fault", spans, |_| label.clone());
        }
        for (name, node) in &facts.nodes {
            let spans = stretches(node.iter().map(|(at, node)| (at, !node.ready)), facts.now);
            self.draw((name, Band::Faults, "NotReady"), "down", spans, |_| "the node is not Ready".into());
        }
    }

    fn calls(&mut self, findings: &[Finding]) {
        let (facts, mut rows) = (self.facts, BTreeMap::<_, Vec<_>>::new());
        for call in &facts.calls {
            let class = match call.succeeded() {
                _ if offends(call, findings) => "offence",
                Some(_) => "call",
                None => "error",
            };
            let answered = call.reply.as_ref().map_or(facts.now, |(at, _)| *at);
            rows.entry((call.call.node.as_deref().unwrap_or(CLUSTER), class))
                .or_default()
                .push((call.at, answered, call));
        }
        for ((lane, class), spans) in rows {
            self.draw((lane, Band::Calls, "CSI calls"), class, spans, |calls| {
                let more = (calls.len() > 3).then(|| format!("and {} more", calls.len() - 3));
                listed(calls.iter().take(3).map(|(.., call)| describe(call)).chain(more))
            });
        }
    }

    fn volume(&mut self, volume: &VolumeFacts, lost: &HashSet<u64>) {
        let (facts, label) = (self.facts, format!("volume {}", volume.name()));
        for (node, table) in &facts.mounts {
            let cuts =
                facts.faults.iter().filter(|span| span.fault.kind == FaultKind::PowerOff && span.fault.target == *node);
            let tables = table.iter().map(|(at, mounts)| (at, mounts.iter().any(|mount| volume.owns(mount))));
            let mut states = Vec::from_iter(tables.chain(cuts.map(|span| (span.began, false))));
            states.sort_unstable();
            self.draw((node, Band::Volumes, &label), "mount", stretches(states, facts.now), |_| "mounted".into());
        }
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for SessionFacts { session, writes, .. } in facts.sessions_on(volume.name()) {
            for (at, write) in writes {
                let kind = match write.outcome {
                    Outcome::Acked if lost.contains(&write.record) => ("lost", "acknowledged and then lost"),
                    Outcome::Acked => ("acked", "acknowledged"),
                    _ => ("refused", "refused or not answered"),
                };
                rows.entry((&session.node, kind)).or_default().push((write.began, *at, &session.name));
            }
        }
        for ((node, (class, fate)), spans) in rows {
            self.draw((node, Band::Volumes, &label), class, spans, |writes| {
                let pods = BTreeSet::from_iter(writes.chunk_by(|a, b| a.2 == b.2).map(|run| run[0].2));
                format!("{} of pod {}, {fate}", counted(writes.len(), "write"), listed(pods))
            });
        }
    }

    /// Findings that are too close for a number each share a flag.
    fn flags(&self, findings: &[Finding]) -> Vec<(f64, String)> {
        let numbered = Vec::from_iter(findings.iter().map(|finding| self.percent(finding.t)).zip(1..));
        let flag = |run: &[(f64, usize)]| match run {
            [(left, first), .., (_, last)] => (*left, format!("{first}-{last}")),
            _ => (run[0].0, run[0].1.to_string()),
        };
        numbered.chunk_by(|a, b| b.0 - a.0 < 2.5).map(flag).collect()
    }

    /// At most eight, at round numbers of seconds.
    fn ticks(&self) -> Vec<(f64, String)> {
        let steps = (6..19).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
        let step = steps.into_iter().find(|step| self.end / step < 8).unwrap_or(u64::MAX);
        let times = (0..=self.end / step).map(|index| index * step);
        times.map(|at| (self.percent(At(at)), format!("{} s", at / 1_000_000))).collect()
    }
}

/// The times during which a state was on.
fn stretches(states: impl IntoIterator<Item = (At, bool)>, end: At) -> Vec<Span<()>> {
    let (mut spans, mut since) = (Vec::new(), None);
    for (at, on) in states.into_iter().chain([(end, false)]) {
        match on {
            true => drop(since.get_or_insert(at)),
            false => spans.extend(since.take().map(|from| (from, at, ()))),
        }
    }
    spans
}

impl Timeline {
    /// The classes of the marks that it has, each with its meaning.
    pub(super) fn legend(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let rows = self.lanes.iter().flat_map(|(_, rows)| rows);
        let drawn = HashSet::<_>::from_iter(rows.flat_map(|row| &row.marks).map(|mark| mark.class));
        LEGEND.into_iter().filter(move |(class, _)| drawn.contains(class))
    }

    pub(super) fn new(facts: &Facts, findings: &[Finding]) -> Self {
        let flagged = &findings[..findings.len().min(MOST_FINDINGS)];
        let mut canvas = Canvas { facts, end: facts.now.0.max(1), lanes: BTreeMap::new() };
        canvas.faults();
        canvas.calls(flagged);
        let losses = flagged.iter().filter(|finding| finding.rule == Rule::Durability);
        let lost = losses.flat_map(|finding| lost_records(facts, finding.t)).collect();
        let mut volumes = Vec::from_iter(facts.volumes.values());
        volumes.sort_by_cached_key(|volume| !flagged.iter().any(|one| one.message.contains(&volume.to_string())));
        volumes.iter().take(MOST_VOLUMES).for_each(|volume| canvas.volume(volume, &lost));

        let (ticks, flags) = (canvas.ticks(), canvas.flags(flagged));
        let mut lanes = Vec::from_iter(canvas.lanes);
        let abridged = volumes.len() > MOST_VOLUMES
            || lanes.len() > MOST_LANES
            || lanes.iter().any(|(_, rows)| rows.len() > MOST_ROWS);
        // Nodes that only went NotReady give way to those that the scenario used.
        lanes.sort_by_key(|(name, rows)| (name != CLUSTER, rows.len() < 2));
        let lanes = lanes.into_iter().take(MOST_LANES).map(|(name, rows)| {
            let mut rows = Vec::from_iter(rows);
            let start = |marks: &[Mark]| marks.iter().map(|mark| mark.left).fold(100.0, f64::min);
            rows.sort_by(|((a, _), of_a), ((b, _), of_b)| a.cmp(b).then(start(of_a).total_cmp(&start(of_b))));
            let shown = rows.split_off(rows.len().saturating_sub(MOST_ROWS));
            (name, shown.into_iter().map(|((_, label), marks)| Row { label, marks }).collect())
        });
        Timeline { ticks, flags, lanes: lanes.collect(), abridged }
    }
}
