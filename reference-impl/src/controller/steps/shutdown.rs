//! Taking a node out of service once it is proven to be off, so that its pods and volumes can move.

use super::*;

pub(super) fn node(view: &View, means: Means, node: &Node) -> Plan {
    let (name, set) = (&node.meta.name, |on| Act::edit(node, Edit::OutOfService(on)));
    match node.out_of_service() {
        None if !node.ready && means.fences => {
            guarded(Fact::PoweredOff(name.clone()), vec![set(true), Act::warn(node, "Fenced", "it is powered off")])
        }
        // While the taint stands a detach needs no unmount, so it stays until those that it allowed are done.
        Some(taint)
            if node.ready && taint.value.as_deref() == Some(FENCED) && view.attachments_on(name).next().is_none() =>
        {
            vec![set(false)]
        }
        _ => Plan::new(),
    }
}
