//! `summary.md`, for a CI job's page, and the list of scenarios.

use volquake_scenario::Scenario;

use crate::{
    Report, Standing, printable,
    text::{counted, listed, one_line, shortened},
};

// GitHub takes at most 1 MiB of a step's summary, so every list has a limit.
const MOST_PROBLEMS: usize = 20;
const MOST_ITEMS: usize = 40;
const MOST_ROWS: usize = 500;
const LONGEST_NAME: usize = 120;
const LONGEST_TEXT: usize = 600;

/// One line that Markdown reads as text.
fn plain(text: &str, limit: usize) -> String {
    let (line, mut safe, mut leading) = (one_line(text, limit), String::new(), true);
    let mut characters = line.trim().chars().peekable();
    while let Some(character) = characters.next() {
        // At the start, or after a number there, punctuation that stands alone could begin a list or a rule.
        let marker = leading
            && character.is_ascii_punctuation()
            && !characters.peek().is_some_and(|next| next.is_alphanumeric());
        let special = marker || "\\`*_[]<>&|~#$@!{}".contains(character);
        safe.extend(special.then_some('\\'));
        safe.push(character);
        leading &= character.is_ascii_digit();
    }
    safe.replace("://", "\\://")
}

/// Each item, and a line for those past the limit.
fn limited(items: Vec<String>, limit: usize) -> String {
    let more = items.len().checked_sub(limit).filter(|more| *more > 0);
    let rest = more.map(|more| format!("\n{more} more are in report.html.\n"));
    items.into_iter().take(limit).chain(rest).collect()
}

fn section(title: &str, body: String) -> String {
    if body.is_empty() { body } else { format!("\n### {title}\n\n{body}") }
}

pub(crate) fn render(report: &Report) -> String {
    let (summary, scenarios) = (&report.summary, report.worst_first());
    let (name, text) = (|name: &str| plain(name, LONGEST_NAME), |text: &str| plain(text, LONGEST_TEXT));
    let notable = scenarios.iter().filter(|rounds| rounds.standing() < Standing::Skipped);
    let problems = notable.map(|rounds| {
        let causes = rounds.causes(&report.gate).into_iter().take(8).map(|cause| format!("- {}\n", text(&cause)));
        // An indented block has no end mark that the command could hold.
        let command = report.repeat_of(rounds.worst(&report.gate)).map(|command| {
            format!("\nTo repeat it:\n\n    {}\n", shortened(&printable(command), 2 << 10).replace('\n', "\n    "))
        });
        let (standing, causes) = (rounds.standing(), String::from_iter(causes));
        format!("\n### {standing}: {}\n\n{causes}{}", name(rounds.name), command.unwrap_or_default())
    });
    let tested = report.facts().into_iter().map(|(key, value)| format!("| {} | {} |\n", name(key), text(&value)));
    let gaps = summary
        .gaps()
        .into_iter()
        .map(|(kind, cause, names)| format!("- {kind} in {}: {}\n", counted(names.len(), "scenario"), text(cause)));
    let waivers = summary.waivers.iter().map(|waiver| {
        let (subject, reason) = (text(&waiver.subject), text(&waiver.reason));
        format!("- **{}**: {subject}, until {}: {reason}\n", waiver.status, waiver.expires)
    });
    let rows = scenarios.iter().map(|rounds| {
        let seconds = |seconds: Option<f64>| seconds.map(|seconds| format!("{seconds:.1} s")).unwrap_or_default();
        let [failover, recovery] = rounds.times().map(|(_, time)| seconds(time));
        let time = seconds(Some(rounds.seconds()).filter(|time| *time > 0.0));
        format!("| {} | {} | {time} | {failover} | {recovery} |\n", name(&rounds.full_name()), rounds.standing())
    });
    let remains = report.cleanup_errors.iter().map(|error| format!("- {}\n", text(error)));
    [
        format!("## Volquake: {}\n\n{}\n", summary.headline, summary.tally()),
        limited(problems.collect(), MOST_PROBLEMS),
        section("Left behind", limited(remains.collect(), MOST_PROBLEMS)),
        section("Tested", format!("| | |\n|---|---|\n{}", limited(tested.collect(), MOST_ITEMS))),
        section("Not tested", limited(gaps.collect(), MOST_ITEMS)),
        section("Waivers", limited(waivers.collect(), MOST_ITEMS)),
        section("Scenarios", "| Scenario | Verdict | Time | Failover | Recovery |\n|---|---|--:|--:|--:|\n".into()),
        limited(rows.collect(), MOST_ROWS),
    ]
    .concat()
}

/// A page of the manual that describes the scenarios.
pub fn scenario_list(scenarios: &[Scenario]) -> String {
    let text = |text: &str| plain(text, usize::MAX);
    let entry = |scenario: &Scenario| {
        let is_address = |link: &&String| link.starts_with("https://") && !link.contains([' ', '<', '>', '\n']);
        let links = scenario.links.iter().filter(is_address).map(|link| format!("- <{}>\n", printable(link)));
        let (tags, needs) = (text(&listed(&scenario.tags)), listed(scenario.all_needs()));
        let (title, why, links) = (text(&scenario.title), text(&scenario.why), String::from_iter(links));
        format!("\n## {}\n\n**{title}.** {why}\n\n- Tags: {tags}\n- Needs: {needs}\n{links}", scenario.name)
    };
    let head = "# Scenarios\n\n`volquake list --format markdown` writes this page from the scenarios' files.\n";
    head.to_owned() + &String::from_iter(scenarios.iter().map(entry))
}
