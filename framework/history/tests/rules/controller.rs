//! What is held against the storage controller.

use volquake_history::{Blame::*, Rule::*, *};

use crate::story::*;

fn with_other_controller() -> Story {
    Story::beginning(Begin { attaches: true, other_controller: true, ..Begin::default() })
}

fn scrubber() -> Event {
    Event::Scrubber(Scrubber { uid: "s".into(), life: Life::Live, pv: "pv-data".into(), running: true })
}

#[test]
fn a_claim_that_was_bound_gets_no_other_volume() {
    let restored = |was_bound| Claim { pv: None, phase: "Pending".into(), was_bound, ..claim("old", Life::Live) };
    let then_bound = |first| {
        let mut story = with_other_controller();
        story.open("data", "a").write(0, 0).add(Event::Claim(first)).add(Event::Claim(claim("old", Life::Live))).clone()
    };
    then_bound(restored(true)).breaks(Binding, Controller, "a volume that it no longer names");
    then_bound(restored(false)).passes();
}

#[test]
fn a_pv_that_leaves_its_claim_breaks_the_binding_even_if_the_next_claim_never_takes_it() {
    let taken = Pv { claim: pv("other", "", Policy::Delete).claim, ..pv("data", "Bound", Policy::Delete) };
    with_other_controller().add(Event::Pv(taken)).breaks(Binding, Controller, "passed from claim data to claim other");
}

#[test]
fn nothing_is_scrubbed_or_removed_under_a_pod_unless_a_person_took_the_protection_off() {
    Story::running().add(scrubber()).write(0, 1).breaks(InUse, Kubernetes, "a scrubber was started");
    Story::running().add(scrubber()).passes();
    let gone = Event::Pv(Pv { life: Life::Gone, ..pv("data", "Bound", Policy::Delete) });
    Story::running().add(gone.clone()).write(0, 1).breaks(InUse, Kubernetes, "its PV was removed");
    Story::running().add(Event::Order(Order::Unprotect("pv-data".into()))).add(gone).write(0, 1).passes();
}

#[test]
fn a_pod_with_no_attachment_waits_for_the_controller() {
    let pod =
        Pod { uid: "p".into(), name: "p".into(), node: Some("a".into()), volume: "data".into(), ..Pod::default() };
    let deadline = Event::Deadline(Goal::Read { pod: "p".into() });
    with_other_controller().add(Event::Pod(pod)).add(deadline).breaks(
        Recovery,
        Controller,
        "no attachment of volume data",
    );
}

#[test]
fn a_provisioned_folder_must_exist_and_must_go() {
    let mut story = Story::running();
    story.add(Event::Folders(vec!["earlier".into()]));
    story.add(Event::Volume(Volume { name: "f".into(), supply: Supply::HostPath, ..Volume::default() }));
    story.add(Event::Claim(claim("f", Life::Live))).add(Event::Pv(pv("f", "Bound", Policy::Delete)));
    story.clone().add(Event::Deadline(Goal::Bound("f".into()))).breaks(Recovery, Kubernetes, "does not exist");
    story.add(Event::Folders(vec!["earlier".into(), "h-f".into()])).add(Event::Claim(claim("f", Life::Gone)));
    story.add(Event::Pv(Pv { life: Life::Gone, ..pv("f", "Released", Policy::Delete) }));
    story.add(Event::Deadline(Goal::Reclaimed("f".into()))).breaks(NoLeak, Kubernetes, "the folder h-f outlives");
}

#[test]
fn files_must_have_the_group_of_their_pod() {
    let audit = |strays| Event::Ownership { session: 0, found: Ownership { group: 7, files: 9, strays } };
    Story::running().add(audit(0)).passes();
    Story::running().add(audit(2)).breaks(Isolation, Kubernetes, "2 of the 9 files");
}
