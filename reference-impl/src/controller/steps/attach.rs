//! Attaching volumes where pods want them, and detaching them elsewhere.
//!
//! A kubelet reports a volume as in use, then checks that its Node is told of the attachment, and only then mounts it.
//! So a volume is first withdrawn from a version of the Node that does not use it, and is detached after that.

use std::collections::BTreeMap;

use super::*;

/// The bits of [`ACCESS_MODES`] that allow several nodes.
const SHARED_MODES: u8 = 0b1100;

/// The pods that need the volume, each with its node.
fn users<'a>(view: &'a View, volume: &'a Volume) -> impl Iterator<Item = (&'a Pod, &'a Name)> {
    let claim = volume.pointer.as_ref().and_then(|to| view.get::<Claim>(&to.claim));
    let bound = claim.filter(|claim| volume.belongs_to(claim) && claim.volume.as_ref() == Some(&volume.meta.name));
    let pods = bound.into_iter().flat_map(|claim| view.pods_using(&claim.meta.name));
    pods.filter(|pod| pod.run == Run::Going).filter_map(|pod| Some((pod, pod.node.as_ref()?)))
}

fn is_wanted(view: &View, attachment: &Attachment) -> bool {
    view.get(&attachment.volume).is_some_and(|volume| users(view, volume).any(|(_, node)| *node == attachment.node))
}

fn holds(node: &Node, attachment: &Attachment) -> bool {
    node.holds(&attachment.meta.name) && !Defect::DetachWhileMounted.is_on()
}

pub(super) fn volume(view: &View, name: &Name) -> Plan {
    if Defect::SerialOperations.is_on() && view.all::<Attachment>().any(|other| other.meta.deleted) {
        return Plan::new();
    }
    let volume = view.get::<Volume>(name);
    let has_claim = || volume.and_then(|volume| view.get::<Claim>(&volume.pointer.as_ref()?.claim)).is_some();
    if Defect::DanglingAttachment.is_on() && !has_claim() {
        return Plan::new();
    }
    let attaching = volume.map(|volume| attach(view, volume)).unwrap_or_default();
    attaching.into_iter().chain(view.attachments_of(name).flat_map(|attachment| detach(view, attachment))).collect()
}

fn attach(view: &View, volume: &Volume) -> Plan {
    let Source::Csi { driver, handle } = &volume.source else { return Plan::new() };
    let mut plan = Plan::new();
    if view.get::<Driver>(driver).is_none_or(|driver| driver.attaches) {
        let mut nodes = Vec::from_iter(view.attachments_of(&volume.meta.name).map(|attachment| &attachment.node));
        for (pod, node) in users(view, volume) {
            let name = attachment_name(driver, handle, node);
            if nodes.contains(&node) || view.get::<Attachment>(&name).is_some() || view.get::<Node>(node).is_none() {
                continue;
            }
            if let Some(other) = nodes.first().filter(|_| volume.shape.modes & SHARED_MODES == 0) {
                let message = format!("PV {} allows one node, and may still be attached to {other}", volume.meta.name);
                plan.push(Act::warn(pod, "FailedAttachVolume", message));
            } else {
                plan.push(Act::Attach {
                    name,
                    volume: volume.meta.name.clone(),
                    driver: driver.clone(),
                    node: node.clone(),
                });
                nodes.push(node);
            }
        }
    }
    plan
}

fn detach(view: &View, attachment: &Attachment) -> Plan {
    let name = &attachment.meta.name;
    let kept = view
        .get::<Node>(&attachment.node)
        .is_some_and(|node| holds(node, attachment) || node.told.contains_key(name) || view.busy.contains(&node.key()));
    let delete = vec![Act::Delete(attachment.key())];
    match kept || attachment.meta.deleted || is_wanted(view, attachment) {
        true => Plan::new(),
        false if Defect::DetachWhileMounted.is_on() => delete,
        false => guarded(Fact::LetGo { node: attachment.node.clone(), attachment: name.clone() }, delete),
    }
}

/// Tells the kubelet which volumes it may mount.
pub(super) fn tell(view: &View, node: &Node) -> Plan {
    let entry = |attachment: &Attachment| {
        let name = &attachment.meta.name;
        let known = node.told.get(name).cloned();
        let entry = match &view.get::<Volume>(&attachment.volume).map(|volume| &volume.source) {
            // A busy attachment is being deleted.
            Some(Source::Csi { driver, handle })
                if is_wanted(view, attachment) && !view.busy.contains(&attachment.key()) =>
            {
                kubelet_name(driver, handle)
            }
            _ => known.filter(|_| holds(node, attachment))?,
        };
        Some((name.clone(), entry))
    };
    let usable =
        view.attachments_on(&node.meta.name).filter(|attachment| attachment.attached && !attachment.meta.deleted);
    let told: BTreeMap<Name, String> = usable.filter_map(entry).collect();
    Plan::from_iter((told != node.told).then(|| Act::edit(node, Edit::Tell(told.into_values().collect()))))
}
