//! `durability`, `single-writer` and `isolation`.

use proptest::prelude::*;
use volquake_history::{Blame::*, Rule::*, *};

use crate::story::*;

#[test]
fn a_missing_a_stale_and_a_torn_record_are_each_named() {
    let mut story = Story::running();
    story.write(0, 1).write(0, 1).write(0, 2).open("data", "a").read(1, &[(1, 2)], &[2]);
    story.breaks(Durability, Driver, "lost 3 of 3 acknowledged records (missing: 1; stale: 3; torn: 4)");
}

#[test]
fn a_write_with_no_answer_may_land_vanish_or_tear_its_slot() {
    let mut story = Story::running();
    story.attempt(0, 0, Outcome::Unknown, false).open("data", "a");
    story.clone().read(1, &[(0, 1)], &[]).passes();
    story.clone().read(1, &[(0, 2)], &[]).passes();
    story.clone().read(1, &[], &[0]).passes();
    story.read(1, &[], &[]).breaks(Durability, Driver, "missing: 1");
}

#[test]
fn a_copy_owes_only_what_was_acknowledged_before_it_was_asked_for() {
    let mut story = Story::running();
    let origin = Some(Origin { volume: "data".into(), asked: story.now() });
    story.write(0, 1).volume("copy", origin).open("copy", "a");
    story.clone().read(1, &[(0, 1)], &[]).passes();
    story.clone().read(1, &[(0, 1), (1, 2)], &[]).passes();
    story.read(1, &[(1, 2)], &[]).breaks(Durability, Driver, "volume copy (h-copy) lost 1");
}

#[test]
fn an_unreadable_volume_is_a_loss_unless_a_fault_explains_it() {
    let unreadable = |story: &mut Story| {
        let read = Read { session: 1, began: story.now(), last_record: 1, result: Err("EIO".into()) };
        story.add(Event::Read(read)).clone()
    };
    unreadable(Story::running().open("data", "a")).breaks(Durability, Driver, "could not read it");
    unreadable(Story::running().fault(FaultKind::CutStorage, "a").open("data", "a")).passes();
}

#[test]
fn a_corrupt_filesystem_is_a_loss_even_if_every_record_reads() {
    let mut story = Story::running();
    story.open("data", "a").add(Event::FsCheck { session: 1, errors: Some("bad bitmap".into()) }).read(
        1,
        &[(0, 1)],
        &[],
    );
    story.breaks(Durability, Driver, "bad bitmap");
}

#[test]
fn the_old_node_may_try_to_write_after_a_failover_but_not_succeed() {
    let mut story = Story::running();
    story.fault(FaultKind::OutOfService, "a").open("data", "b").write(1, 1);
    story.clone().attempt(0, 2, Outcome::Failed("EIO".into()), false).passes();
    story.write(0, 2).breaks(SingleWriter, Driver, "records 3 from pod 0 on a");
}

#[test]
fn one_node_may_have_two_writers_and_a_volume_may_move_back() {
    Story::running().open("data", "a").write(1, 1).write(0, 2).passes();
    Story::running().open("data", "b").write(1, 1).open("data", "a").write(2, 2).passes();
}

#[test]
fn a_read_write_once_pod_volume_has_one_writer_even_on_one_node() {
    let mut story = Story::running();
    story.add(Event::Volume(Volume { name: "solo".into(), access: Access::ReadWriteOncePod, ..Volume::default() }));
    story.open("solo", "a").write(1, 0).open("solo", "a").write(2, 1).passes();
    story.write(1, 2).breaks(SingleWriter, Kubernetes, "volume solo had two writers");
}

#[test]
fn two_writers_with_no_attach_step_are_known_only_on_a_shared_filesystem() {
    for (source, verdict) in [("server:/export", Verdict::Known), ("/dev/sdb", Verdict::Failed)] {
        let mut story = Story::beginning(Begin { known: Some(Hazard::SharedFilesystemWriters), ..Begin::default() });
        story.mounts("a", &[Mount { source: source.into(), ..target("0") }]);
        assert_eq!(story.open("data", "a").open("data", "b").write(1, 1).write(0, 0).judge().verdict, verdict);
    }
}

#[test]
fn another_volumes_record_breaks_isolation() {
    Story::running().volume("new", None).open("new", "a").read(1, &[(0, 1)], &[]).breaks(
        Isolation,
        Driver,
        "records 1 of volume data",
    );
}

#[test]
fn a_read_only_pod_must_be_refused() {
    let mut story = Story::running();
    let reader =
        Pod { uid: "uid-1".into(), name: "1".into(), volume: "data".into(), read_only: true, ..Pod::default() };
    story.open("data", "a").add(Event::Pod(reader));
    story.clone().attempt(1, 1, Outcome::Failed("EROFS".into()), false).passes();
    story.write(1, 1).breaks(Isolation, Unknown, "read-only");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn an_honest_disk_passes_and_any_lost_record_fails(writes in prop::collection::vec((0..8u32, any::<bool>(), any::<bool>()), 1..40), pick: prop::sample::Index) {
        let (mut story, mut acked) = (Story::running(), vec![0]);
        for (slot, answered, lands) in writes {
            story.attempt(0, slot, if answered { Outcome::Acked } else { Outcome::Unknown }, answered || lands);
            acked.extend(answered.then_some(slot));
        }
        let mut disk = Vec::from_iter(story.disks["data"].clone());
        story.open("data", "b");
        prop_assert_eq!(story.clone().read(1, &disk, &[]).broken(), []);
        disk.retain(|(slot, _)| slot != pick.get(&acked));
        prop_assert_eq!(story.read(1, &disk, &[]).broken(), [(Durability, Driver)]);
    }

    #[test]
    fn single_writer_breaks_exactly_when_the_old_node_writes_after_the_new(order in prop::collection::vec(0..2usize, 1..12)) {
        let mut story = Story::running();
        let first_new = order.iter().position(|session| *session == 1).unwrap_or(order.len());
        for (index, session) in order.iter().enumerate() {
            if index == first_new {
                story.open("data", "b");
            }
            story.write(*session, index as u32 + 1);
        }
        prop_assert_eq!(story.broken() == [(SingleWriter, Driver)], order[first_new..].contains(&0));
    }
}
