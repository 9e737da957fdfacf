//! `in-use`, `binding`, `reclaim`, `no-leak` and `recovery`.

use volquake_history::{Blame::*, Method::*, Rule::*, *};

use crate::story::*;

fn attachment(life: Life) -> Event {
    Event::Attachment(Attachment { uid: "va".into(), life, pv: "pv-data".into(), node: "a".into(), attached: true })
}

#[test]
fn an_unmount_under_a_running_pod_is_blamed_on_whoever_began_it() {
    Story::running().call(NodeUnpublishVolume, "a", Code::Ok).mounts("a", &[]).write(0, 1).breaks(
        InUse,
        Kubernetes,
        "the kubelet called NodeUnpublishVolume",
    );
    Story::running().mounts("a", &[]).write(0, 1).breaks(InUse, Driver, "its pod's mount was gone");
    Story::new().mounts("a", &[target("0")]).open("data", "a").mounts("a", &[]).write(0, 0).breaks(
        InUse,
        Unknown,
        "mount was gone",
    );
}

#[test]
fn a_pod_that_has_ended_or_was_deleted_by_force_uses_nothing() {
    Story::running().call(NodeUnpublishVolume, "a", Code::Ok).mounts("a", &[]).passes();
    Story::running().add(Event::Order(Order::ForceDeletePod("uid-0".into()))).mounts("a", &[]).write(0, 1).passes();
}

#[test]
fn a_node_without_power_keeps_its_volume_until_the_taint() {
    let mut story = Story::new();
    story.add(attachment(Life::Live)).open("data", "a").write(0, 0).fault(FaultKind::PowerOff, "a");
    story.clone().add(attachment(Life::Terminating)).breaks(InUse, Kubernetes, "VolumeAttachment was deleted");
    story.fault(FaultKind::OutOfService, "a").add(attachment(Life::Terminating)).passes();
}

#[test]
fn an_io_error_needs_a_fault_on_that_node() {
    let fail = |story: &mut Story| story.attempt(0, 1, Outcome::Failed("EIO".into()), false).clone();
    fail(Story::running().fault(FaultKind::CutStorage, "b")).breaks(InUse, Driver, "record 2 failed");
    fail(Story::running().fault(FaultKind::CutStorage, "a")).passes();
    fail(Story::running().fault(FaultKind::Backend, "fail-reads")).passes();
    fail(Story::running().fault(FaultKind::Backend, "lag-status")).breaks(InUse, Driver, "record 2 failed");
    Story::running().attempt(0, 1, Outcome::Full, false).passes();
}

#[test]
fn a_deleted_claim_stays_for_its_pod_and_takes_no_new_one() {
    let mut story = Story::running();
    story
        .add(Event::Order(Order::DeleteClaim("claim-data".into())))
        .add(Event::Claim(claim("data", Life::Terminating)))
        .write(0, 1)
        .passes();
    story.clone().add(Event::Claim(claim("data", Life::Gone))).write(0, 2).breaks(
        InUse,
        Kubernetes,
        "its claim was removed",
    );
    story.clone().call(DeleteVolume, "", Code::Ok).write(0, 2).breaks(InUse, Driver, "it was deleted");
    story.later().open("data", "a").breaks(InUse, Kubernetes, "pod 1 was scheduled");
}

#[test]
fn a_volume_is_destroyed_only_if_the_backend_listed_it_and_then_never_again() {
    Story::running().list(&[]).passes();
    Story::running().list(&[HANDLE]).list(&[]).list(&[HANDLE]).passes();
    Story::running().list(&[HANDLE]).list(&[]).write(0, 1).passes();
    Story::running().list(&[HANDLE]).list(&[]).breaks(Durability, Driver, "no longer listed");
}

#[test]
fn a_retained_volume_goes_only_when_the_scenario_disposes_of_it() {
    let mut story = Story::running();
    story.list(&[HANDLE]).add(Event::Order(Order::DeleteClaim("claim-data".into()))).add(Event::Pv(pv(
        "data",
        "Released",
        Policy::Retain,
    )));
    story.clone().list(&[]).breaks(Reclaim, Driver, "has the Retain policy");
    story.add(Event::Order(Order::Dispose("data".into()))).list(&[]).passes();
}

#[test]
fn an_imported_volume_that_is_deleted_is_known_only_where_declared() {
    for (known, verdict) in [(Some(Hazard::ImportedVolumeDeleted), Verdict::Known), (None, Verdict::Failed)] {
        let mut story = Story::beginning(Begin { known, ..Begin::default() });
        let imported = Pv { uid: "imported".into(), site: Site::Second, ..pv("data", "Released", Policy::Delete) };
        story.open("data", "a").write(0, 0).call(DeleteVolume, "", Code::Ok).add(Event::Pv(imported));
        assert_eq!((story.judge().verdict, story.broken()), (verdict, vec![(Durability, Kubernetes)]));
        story.volume("other", None).open("other", "a").write(1, 0).read(1, &[], &[]).breaks(
            Durability,
            Driver,
            "volume other",
        );
    }
}

#[test]
fn a_claim_and_a_volume_keep_to_each_other() {
    Story::running().add(Event::Claim(Claim { pv: Some("pv-2".into()), ..claim("data", Life::Live) })).breaks(
        Binding,
        Kubernetes,
        "to PV pv-2",
    );

    let second = Event::Claim(Claim { pv: Some("pv-data".into()), ..claim("second", Life::Live) });
    let taken = Event::Pv(Pv { claim: pv("second", "", Policy::Delete).claim, ..pv("data", "Bound", Policy::Retain) });
    Story::running().add(second.clone()).add(taken.clone()).breaks(Binding, Kubernetes, "without a release");
    Story::running()
        .add(Event::Pv(pv("data", "Released", Policy::Retain)))
        .add(second.clone())
        .add(taken.clone())
        .passes();
    Story::running().add(Event::WatchGap("PVs".into())).add(second).add(taken).passes();
}

#[test]
fn a_mount_that_stays_is_the_drivers_once_it_was_asked_to_remove_it() {
    let deadline = Event::Deadline(Goal::CleanedUp("uid-0".into()));
    Story::running().add(deadline.clone()).breaks(NoLeak, Kubernetes, "is still mounted on a");
    Story::running().call(NodeUnpublishVolume, "a", Code::Ok).add(deadline).breaks(
        NoLeak,
        Driver,
        "after NodeUnpublishVolume",
    );
}

#[test]
fn a_volume_is_unmounted_after_its_unstage_and_unstaged_only_after_its_detach() {
    let met = |story: &Story| {
        let facts = read_history(story.text().as_bytes()).unwrap();
        [Goal::Unmounted, Goal::Unstaged].map(|goal| goal("data".into()).is_met(&facts))
    };
    let attachment = |life| {
        Event::Attachment(Attachment {
            uid: "1".into(),
            life,
            pv: "pv-data".into(),
            node: "a".into(),
            ..Attachment::default()
        })
    };
    let mut story = Story::running();
    assert_eq!(met(story.add(attachment(Life::Live))), [false, false]);
    assert_eq!(met(story.call(NodeUnpublishVolume, "a", Code::Ok).mounts("a", &[])), [false, false]);
    assert_eq!(met(story.call(NodeUnstageVolume, "a", Code::Ok)), [true, false]);
    assert_eq!(met(story.add(attachment(Life::Gone))), [true, true]);
}

#[test]
fn a_delete_volume_must_not_outlive_its_claim_or_its_pv() {
    let mut story = Story::new();
    story.open("data", "a").write(0, 0).add(Event::Claim(claim("data", Life::Gone))).add(Event::Pv(pv(
        "data",
        "Released",
        Policy::Delete,
    )));
    story.clone().add(Event::Deadline(Goal::Empty)).breaks(Reclaim, Driver, "outlives its claim");
    story
        .add(Event::Pv(Pv { life: Life::Gone, ..pv("data", "Released", Policy::Delete) }))
        .list(&[HANDLE, "someone-elses"]);
    story.add(Event::Deadline(Goal::Empty)).breaks(NoLeak, Driver, "the backend still has h-data");
    assert!(!story.judge().findings[0].message.contains("someone-elses"));
}

#[test]
fn refused_writes_count_as_writing_only_on_a_volume_that_was_filled() {
    let mut story = Story::running();
    let goal = Goal::Writing { pod: "0".into(), after: At(story.now().0 - 1), count: 1 };
    let is_met = |story: &Story| goal.is_met(&read_history(story.text().as_bytes()).unwrap());
    assert!(!is_met(story.attempt(0, 1, Outcome::Full, false)));
    assert!(is_met(story.add(Event::Order(Order::Fill("data".into())))));
    assert!(!is_met(story.add(Event::Order(Order::Free("data".into())))));
}

#[test]
fn an_expansion_must_reach_the_pod() {
    let mut story = Story::running();
    story
        .add(Event::Claim(Claim { bytes: 200, ..claim("data", Life::Live) }))
        .add(Event::Size { volume: "data".into(), bytes: 100 });
    story.add(Event::Deadline(Goal::Expanded { volume: "data".into(), bytes: 200 })).breaks(
        Recovery,
        Driver,
        "its pod sees 100",
    );
}

#[test]
fn a_missed_deadline_names_the_failing_call_and_is_inconclusive_with_no_cause() {
    let deadline = Event::Deadline(Goal::Writing { pod: "1".into(), after: At(0), count: 1 });
    let mut story = Story::running();
    assert_eq!(story.clone().add(deadline.clone()).judge().verdict, Verdict::Inconclusive);
    story.fault(FaultKind::PowerOff, "a").clone().add(deadline.clone()).breaks(
        Recovery,
        Unknown,
        "pod 1 is not writing",
    );
    story.call(ControllerPublishVolume, "b", Code::Internal).add(deadline).breaks(
        Recovery,
        Driver,
        "failed with Internal: because",
    );
}

#[test]
fn a_call_that_was_refused_while_its_twin_succeeded_is_no_cause_of_a_missed_deadline() {
    let verdict = |first: Code| {
        let mut story = Story::running();
        story.call(ControllerPublishVolume, "b", first).call(ControllerPublishVolume, "b", Code::Aborted);
        // The second call goes out before the first is answered.
        let [.., _, answer, second, _] = story.entries.as_mut_slice() else { unreachable!() };
        std::mem::swap(&mut answer.event, &mut second.event);
        story.add(Event::Deadline(Goal::Writing { pod: "1".into(), after: At(0), count: 1 })).judge().verdict
    };
    assert_eq!([verdict(Code::Ok), verdict(Code::Aborted)], [Verdict::Inconclusive, Verdict::Failed]);
}
