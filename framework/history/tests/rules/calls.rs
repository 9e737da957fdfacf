//! `call-order`.

use volquake_history::{Blame::*, Method::*, Rule::*, *};

use crate::story::*;

#[test]
fn a_whole_lifecycle_with_every_call_repeated_passes() {
    let mut story = Story::running();
    story.call(NodeStageVolume, "a", Code::Ok).call(NodePublishVolume, "a", Code::Aborted).create("data", HANDLE);
    for method in [NodeUnpublishVolume, NodeUnstageVolume, ControllerUnpublishVolume] {
        story.call(method, "a", Code::Ok).call(method, "a", Code::Ok);
    }
    story.passes();
}

#[test]
fn an_unstage_needs_a_successful_unpublish() {
    let mut story = Story::running();
    story.call(NodeUnpublishVolume, "a", Code::Internal).call(NodeUnstageVolume, "a", Code::Ok);
    story.breaks(CallOrder, Kubernetes, "the NodePublishVolume of");
}

#[test]
fn a_detach_with_no_unstage_needs_a_node_that_is_out_of_service_or_gone() {
    Story::running().call(ControllerUnpublishVolume, "a", Code::Ok).breaks(
        CallOrder,
        Kubernetes,
        "had not been undone",
    );
    for kind in [FaultKind::OutOfService, FaultKind::DeleteNode] {
        Story::running().fault(kind, "a").call(ControllerUnpublishVolume, "a", Code::Ok).passes();
    }
}

#[test]
fn a_repeated_publish_keeps_the_excuse_of_a_deleted_node_but_not_that_of_a_reboot() {
    let detach_after = |kind| {
        let mut story = Story::running();
        story.fault(kind, "a").add(Event::Healed(Fault { kind, target: "a".into() }));
        story.call(NodePublishVolume, "a", Code::Ok).call(ControllerUnpublishVolume, "a", Code::Ok).clone()
    };
    detach_after(FaultKind::DeleteNode).passes();
    detach_after(FaultKind::PowerOff).breaks(CallOrder, Kubernetes, "had not been undone");
}

#[test]
fn a_deletion_before_the_detach_is_the_drivers_even_if_the_pv_was_released() {
    let mut story = Story::running();
    story.add(Event::Order(Order::DeleteClaim("claim-data".into())));
    story.add(Event::Pv(pv("data", "Released", Policy::Delete))).call(DeleteVolume, "", Code::Ok);
    story.breaks(CallOrder, Driver, "the ControllerPublishVolume of");
}

#[test]
fn a_publish_needs_a_stage_unless_calls_may_have_been_missed() {
    Story::running().call(NodePublishVolume, "b", Code::Ok).breaks(CallOrder, Kubernetes, "no NodeStageVolume");
    Story::running().add(Event::CallGap("b".into())).call(NodePublishVolume, "b", Code::Ok).passes();
}

#[test]
fn a_repeat_must_not_be_refused_unless_something_changed() {
    Story::running().call(NodeStageVolume, "a", Code::AlreadyExists).breaks(
        CallOrder,
        Driver,
        "failed with AlreadyExists: because",
    );
    Story::running().fault(FaultKind::CutStorage, "a").call(NodeStageVolume, "a", Code::Internal).passes();
    Story::running().call(NodeStageVolume, "a", Code::Internal).clone().call(NodeStageVolume, "a", Code::Ok).passes();
    Story::running().call(NodeStageVolume, "a", Code::Internal).breaks(CallOrder, Driver, "failed with Internal");
    let mut fenced = Story::running();
    fenced.fault(FaultKind::OutOfService, "a").call(ControllerUnpublishVolume, "a", Code::Ok);
    fenced.call(NodeStageVolume, "a", Code::FailedPrecondition).passes();
}

#[test]
fn one_name_makes_one_volume() {
    Story::running().create("data", "other").breaks(CallOrder, Driver, "made other, where the first made h-data");
}
