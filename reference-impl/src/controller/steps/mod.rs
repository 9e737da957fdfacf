//! The reconcilers. Each is a pure function from the view to a plan, and finishes or undoes whatever a crash left.

mod attach;
mod bind;
mod protect;
mod reclaim;
mod shutdown;

#[cfg(test)]
pub(super) use {protect::*, reclaim::MAX_SCRUBS};

use super::{model::*, plan::*, view::View};
use crate::Defect;

/// What the controller was given to work with.
#[derive(Clone, Copy, Debug, Default)]
pub struct Means {
    pub provisions_folders: bool,
    pub scrubs: bool,
    pub fences: bool,
}

fn first_of<const N: usize>(steps: [&dyn Fn() -> Plan; N]) -> Plan {
    steps.iter().map(|step| step()).find(|plan| !plan.is_empty()).unwrap_or_default()
}

pub fn step(view: &View, means: Means, task: &Task) -> Plan {
    match task {
        Task::Claim(name) => {
            view.get(name).map(|claim| first_of([&|| protect::claim(view, claim), &|| bind::claim(view, means, claim)]))
        }
        Task::Volume(name) => Some(reclaim::stray_scrubber(view, name)).filter(|plan| !plan.is_empty()).or_else(|| {
            view.get(name)
                .map(|volume| first_of([&|| reclaim::volume(view, means, volume), &|| protect::volume(view, volume)]))
        }),
        Task::Attachments(volume) => Some(attach::volume(view, volume)),
        Task::Node(name) => {
            view.get(name).map(|node| first_of([&|| attach::tell(view, node), &|| shutdown::node(view, means, node)]))
        }
    }
    .unwrap_or_default()
}

/// Nothing if the object shows that phase already.
fn show(object: &impl Typed, now: Phase, phase: Phase) -> Plan {
    Plan::from_iter((now != phase).then(|| Act::edit(object, Edit::Phase(phase))))
}
