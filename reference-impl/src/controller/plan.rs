//! What a step can ask for.
//!
//! A plan's acts are done in order, and the first that fails ends it. So does a crash. Each edit and deletion names the
//! version of its object that the step saw, or that the plan's last edit of it gave, so a stale view changes nothing.

use super::model::*;

pub type Plan = Vec<Act>;

/// One thing to reconcile.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    Claim(Name),
    Volume(Name),
    /// Those of the PV of that name, which may be gone.
    Attachments(Name),
    Node(Name),
}

impl Task {
    /// No two plans for one task run at once.
    fn key(&self) -> Key {
        match self.clone() {
            Task::Claim(name) => Key(Kind::Claim, name),
            Task::Volume(name) => Key(Kind::Volume, name),
            Task::Attachments(volume) => Key(Kind::Attachment, volume),
            Task::Node(name) => Key(Kind::Node, name),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    /// Asks the API server, and not the cache. Unless the fact holds, the plan ends with these acts instead.
    Unless(Fact, Plan),
    Edit(Key, Edit),
    Delete(Key),
    CreateVolume(Box<Volume>),
    Attach {
        name: Name,
        volume: Name,
        driver: Name,
        node: Name,
    },
    StartScrubber {
        volume: Name,
        path: Name,
    },
    /// Notes, for longer than the claim may live, that its volume was ordered in this cluster.
    Receipt {
        uid: Name,
        class: Name,
    },
    /// Each failure of these two is an event about the object.
    MakeFolder(Key, Name),
    RemoveFolder(Key, Name),
    Say(Key, Note),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// A pointer with a UID also marks the PV as native.
    Point {
        to: Option<Pointer>,
        by_controller: bool,
    },
    Scrubs(Scrubs),
    Phase(Phase),
    /// Marks the claim as having been bound.
    Bind {
        volume: Name,
        by_controller: bool,
    },
    /// The claim's phase becomes Bound, and its status shows this volume's shape.
    Granted(Shape),
    Class(Name),
    AskProvisioner(Name),
    Finalizer(&'static str, bool),
    Tell(Vec<String>),
    OutOfService(bool),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// No object of that name has the UID.
    Gone(Key, Name),
    /// The PV is missing, or is another claim's than the one with the UID.
    Denies {
        volume: Name,
        uid: Name,
    },
    /// No scheduled pod names the claim.
    Unused(Name),
    HasReceipt(Name),
    /// The node is gone, or neither holds the attachment nor is told of it.
    LetGo {
        node: Name,
        attachment: Name,
    },
    /// The fencing hook says so.
    PoweredOff(Name),
}

/// A Kubernetes event.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Note {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Act {
    pub fn confirm(fact: Fact) -> Act {
        Act::Unless(fact, Vec::new())
    }

    pub fn edit(object: &impl Typed, edit: Edit) -> Act {
        Act::Edit(object.key(), edit)
    }

    pub fn inform(about: &impl Typed, reason: &'static str, message: impl Into<String>) -> Act {
        Act::Say(about.key(), Note { warning: false, reason, message: message.into() })
    }

    pub fn warn(about: &impl Typed, reason: &'static str, message: impl Into<String>) -> Act {
        Act::Say(about.key(), Note { warning: true, reason, message: message.into() })
    }

    /// The objects that it reads from the view, each with whether it changes them.
    pub fn objects(&self) -> Vec<(&Key, bool)> {
        match self {
            Act::Unless(_, otherwise) => otherwise.iter().flat_map(Act::objects).collect(),
            Act::Edit(key, _) | Act::Delete(key) => vec![(key, true)],
            Act::MakeFolder(key, _) | Act::RemoveFolder(key, _) | Act::Say(key, _) => vec![(key, false)],
            _ => Vec::new(),
        }
    }
}

/// What no other plan may change while this one runs.
pub fn busy_keys(task: &Task, plan: &Plan) -> Vec<Key> {
    let changed = plan.iter().flat_map(Act::objects).filter(|(_, changes)| *changes);
    changed.map(|(key, _)| key.clone()).chain([task.key()]).collect()
}

/// The fact comes first, unless there is nothing to do.
pub fn guarded(fact: Fact, plan: Plan) -> Plan {
    if plan.is_empty() { plan } else { [vec![Act::confirm(fact)], plan].concat() }
}
