//! Questions that several rules, or the runner, ask of the facts.

use crate::*;

/// The end of a volume in the backend.
pub struct Destruction {
    pub at: At,
    /// How it was seen, as a clause.
    pub evidence: String,
    pub blame: Blame,
    pub hazard: Option<Hazard>,
}

impl Facts {
    /// Who binds, attaches and protects.
    pub fn controller(&self) -> Blame {
        if self.begin.other_controller { Blame::Controller } else { Blame::Kubernetes }
    }

    /// Whether the history has ended, and not because the harness failed or was stopped. Only then is it too late for
    /// a driver to put a passing trouble right.
    pub fn ran_its_course(&self) -> bool {
        self.ended && self.troubles.is_empty() && self.crashes.is_empty()
    }

    pub fn ordered(&self, order: &Order, by: At) -> bool {
        self.orders.iter().any(|(at, given)| *at <= by && given == order)
    }

    pub fn active_faults(&self) -> impl DoubleEndedIterator<Item = &Fault> {
        self.faults.iter().filter(|span| span.healed.is_none()).map(|span| &span.fault)
    }

    /// The faults that were active at some time from `from` to `to`.
    pub fn faults_during(&self, from: At, to: At) -> impl Iterator<Item = &Fault> {
        let overlaps = move |span: &&FaultSpan| span.began <= to && span.healed.is_none_or(|healed| healed >= from);
        self.faults.iter().filter(overlaps).map(|span| &span.fault)
    }

    pub fn node_suffered(&self, node: &str, kinds: &[FaultKind], from: At, to: At) -> bool {
        self.faults_during(from, to).any(|fault| fault.target == node && kinds.contains(&fault.kind))
    }

    /// Whether a fault explains I/O errors on `node` from `from` to `to`. A driver may fence a node that has lost the API.
    pub fn storage_disturbed(&self, node: &str, from: At, to: At) -> bool {
        let hinders_io =
            |fault: &Fault| fault.kind == FaultKind::Backend && fault.target != Hook::LagStatus.to_string();
        self.node_suffered(
            node,
            &[FaultKind::PowerOff, FaultKind::CutStorage, FaultKind::CutApi, FaultKind::Freeze],
            from,
            to,
        ) || self.faults_during(from, to).any(hinders_io)
    }

    /// Whether Kubernetes was told by `at` that the session's pod no longer counts as a user of its volume.
    pub fn use_ended(&self, session: &SessionFacts, at: At) -> bool {
        let Session { pod, node, .. } = &session.session;
        self.ordered(&Order::ForceDeletePod(pod.clone()), at)
            || self.node_suffered(node, &[FaultKind::OutOfService, FaultKind::DeleteNode], session.opened, at)
    }

    pub fn is_read_only(&self, session: &SessionFacts) -> bool {
        self.pods.get(&session.session.pod).is_some_and(|pod| pod.latest().read_only)
    }

    pub fn sessions_on<'a>(&'a self, volume: &'a str) -> impl DoubleEndedIterator<Item = &'a SessionFacts> {
        self.volumes.get(volume).into_iter().flat_map(|volume| &volume.sessions).map(|id| &self.sessions[*id])
    }

    /// The calls that were made after `from` and before `to`.
    pub(crate) fn calls_between(&self, from: At, to: At) -> impl Iterator<Item = &CallFacts> {
        self.calls[self.calls.partition_point(|call| call.at <= from)..].iter().take_while(move |call| call.at < to)
    }

    /// The volume's claims, in any cluster, past and present.
    pub fn claims_of<'a>(&'a self, volume: &'a str) -> impl Iterator<Item = &'a Timeline<Claim>> {
        self.claims.values().filter(move |claim| claim.latest().name == volume)
    }

    pub fn pvs_of<'a>(&'a self, volume: &'a VolumeFacts) -> impl Iterator<Item = &'a Timeline<Pv>> {
        self.pvs.values().filter(move |pv| volume.has_handle(&pv.latest().handle))
    }

    /// The newest PV of that name.
    pub fn pv_named(&self, name: &str) -> Option<&Pv> {
        let named = self.pvs.values().filter(|pv| pv.latest().name == name);
        named.max_by_key(|pv| pv.first_seen()).map(Timeline::latest)
    }

    /// The newest pod of that name.
    pub fn pod_named(&self, name: &str) -> Option<&Pod> {
        let named = self.pods.values().filter(|pod| pod.latest().name == name);
        named.max_by_key(|pod| pod.first_seen()).map(Timeline::latest)
    }

    /// The mounts that nodes hold now, each with its node. A node without power holds none.
    pub fn current_mounts(&self) -> impl Iterator<Item = (&str, &Mount)> {
        self.mounts_at(self.now)
    }

    pub(crate) fn mounts_at(&self, at: At) -> impl Iterator<Item = (&str, &Mount)> {
        (self.mounts.iter().filter(move |(node, _)| !self.node_suffered(node, &[FaultKind::PowerOff], at, at)))
            .flat_map(move |(node, table)| table.at(at).into_iter().flatten().map(move |mount| (node.as_str(), mount)))
    }

    /// Whether every call to the node plugin on `node` since `since` is in the history.
    pub fn sees_calls_on(&self, node: &str, since: At) -> bool {
        self.calls.iter().any(|call| call.call.method.is_node_call() && call.is_on(node))
            && !self.call_gaps.iter().any(|(at, gap)| *at >= since && gap == node)
    }

    /// Whether `text` names something made for one of this scenario's claims.
    pub fn names_a_claim(&self, text: &str) -> bool {
        self.claims.keys().any(|uid| text.contains(uid))
    }

    /// A backend's list may lag or go backwards. So absence counts only for a volume that has been listed, that has
    /// not been listed or written since, and that has stayed away for a while or until the end.
    fn unlisted(&self, volume: &VolumeFacts, known_since: At) -> Option<(At, String)> {
        const CONFIRMED_SECONDS: f64 = 10.0;
        let lists =
            |(_, inventory): &(At, Inventory)| inventory.volumes.iter().any(|asset| volume.has_handle(&asset.handle));
        let (at, _) = self.inventories[self.inventories.iter().rposition(lists)?..]
            .iter()
            .skip(1)
            .find(|(_, inventory)| inventory.began > known_since)?;
        let written = self
            .sessions_on(volume.name())
            .any(|session| session.acks().next_back().is_some_and(|(_, write)| write.began > *at));
        (!written && (self.ran_its_course() || self.now.seconds_since(*at) > CONFIRMED_SECONDS))
            .then(|| (*at, format!("the backend no longer listed it at {at}")))
    }

    /// A provisioner removes a released PV only after its volume. That is all there is to see of a driver with no proxy.
    fn reclaimed_import(&self, volume: &VolumeFacts) -> Option<(At, String)> {
        let mut imports =
            self.pvs_of(volume).filter(|pv| pv.initial().site == Site::Second && pv.latest().policy == Policy::Delete);
        let at = imports.find_map(|pv| pv.first(|state| state.life == Life::Gone && state.phase == "Released"))?;
        Some((at, format!("its released PV was removed at {at}")))
    }

    /// Whether the scenario has filled the volume, and not freed it.
    pub fn is_filled(&self, volume: &str) -> bool {
        let mut orders = self.orders.iter().rev().map(|(_, order)| order);
        matches!(
            orders.find(|order| matches!(order, Order::Fill(name) | Order::Free(name) if name == volume)),
            Some(Order::Fill(_))
        )
    }

    /// The first sign that the backend no longer has the volume.
    pub fn destruction(&self, volume: &VolumeFacts) -> Option<Destruction> {
        let known_since = self.pvs_of(volume).map(Timeline::first_seen).min()?;
        let deleted =
            self.calls.iter().find(|call| call.is(Method::DeleteVolume, volume) && call.succeeded().is_some());
        let deleted = deleted.map(|call| (call.at, format!("DeleteVolume succeeded at {}", call.at)));
        let (at, evidence) =
            deleted.into_iter().chain(self.unlisted(volume, known_since)).chain(self.reclaimed_import(volume)).min()?;

        let released = self.pvs_of(volume).find_map(|pv| {
            let due = |state: &Pv| state.phase == "Released" && state.policy == Policy::Delete;
            let state = pv.at(pv.first(due).filter(|since| *since <= at.plus_lag())?)?;
            let uid = state.claim.as_ref()?.uid.as_ref()?;
            match self.claims.get(uid).filter(|claim| claim.latest().site == state.site) {
                Some(_) => self.ordered(&Order::DeleteClaim(uid.clone()), at).then_some(None),
                None => Some(Some(Hazard::ImportedVolumeDeleted)),
            }
        });
        let blame = if released.is_some() { self.controller() } else { Blame::Driver };
        Some(Destruction { at, evidence, blame, hazard: released.flatten() })
    }
}
