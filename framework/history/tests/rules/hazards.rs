//! A hazard is `known` only with its exact cause, and only where it is declared.

use volquake_history::{Method::*, *};

use crate::story::*;

fn declaring(hazard: Hazard) -> Story {
    let mut story = Story::running();
    story.entries[0].event =
        Event::Begin(Begin { format: FORMAT, attaches: true, known: Some(hazard), ..Begin::default() });
    story
}

#[test]
fn a_detach_with_no_unstage_is_known_only_after_a_restart_of_the_kubelet() {
    let verdict = |mut story: Story, restart: bool| {
        story.call(NodeUnpublishVolume, "a", Code::Ok).mounts("a", &[]);
        restart.then(|| story.fault(FaultKind::KillKubelet, "a"));
        story
            .call(ControllerUnpublishVolume, "a", Code::Ok)
            .add(Event::Deadline(Goal::Unstaged("data".into())))
            .judge()
            .verdict
    };
    assert_eq!(verdict(declaring(Hazard::UnstageForgotten), true), Verdict::Known);
    assert_eq!(verdict(declaring(Hazard::UnstageForgotten), false), Verdict::Failed);
    assert_eq!(verdict(Story::running(), true), Verdict::Failed);
}

#[test]
fn a_detach_with_no_unpublish_is_known_only_of_a_raw_device_that_the_kubelet_had_let_go_before_its_restart() {
    let verdict = |raw: bool, let_go: bool, refused: bool| {
        let mut story = declaring(Hazard::UnstageForgotten);
        for entry in &mut story.entries {
            if let Event::Volume(volume) = &mut entry.event {
                volume.block = raw;
            }
        }
        let mounts = ["/volumeDevices/publish/pv-data/uid-0", "/volumeDevices/pv-data/dev/uid-0"]
            .map(|path| Mount { path: path.into(), ..Mount::default() });
        let kill = Fault { kind: FaultKind::KillKubelet, target: "a".into() };
        story.mounts("a", &mounts[..if let_go { 1 } else { 2 }]).add(Event::Fault(kill.clone()));
        story.add(Event::Healed(kill)).mounts("a", &mounts[..1]);
        refused.then(|| story.call(NodeUnpublishVolume, "a", Code::Internal));
        story.call(ControllerUnpublishVolume, "a", Code::Ok).add(Event::Deadline(Goal::Unstaged("data".into())));
        story.judge().verdict
    };
    assert_eq!(verdict(true, true, false), Verdict::Known);
    assert_eq!(
        [verdict(false, true, false), verdict(true, false, false), verdict(true, true, true)],
        [Verdict::Failed; 3]
    );
}

#[test]
fn a_leaked_sub_path_is_known_only_on_a_host_path_volume() {
    let verdict = |host_path| {
        let mut story = declaring(Hazard::HostPathSubPathLeak);
        let left = Mount { path: "/pods/uid-0/volume-subpaths/pv-data/c/1".into(), ..Mount::default() };
        story
            .add(Event::Pv(Pv { host_path, ..pv("data", "Bound", Policy::Delete) }))
            .fault(FaultKind::StopKubelet, "a");
        story.add(Event::Order(Order::ForceDeletePod("uid-0".into()))).mounts("a", &[left]);
        story.add(Event::Deadline(Goal::CleanedUp("uid-0".into()))).judge().verdict
    };
    assert_eq!((verdict(true), verdict(false)), (Verdict::Known, Verdict::Failed));
}
