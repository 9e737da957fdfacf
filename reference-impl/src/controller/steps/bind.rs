//! Finding a claim its volume.
//!
//! A PV points at one claim, and a claim's pointer never changes once it is set. The PV is written first, so its version
//! settles which claim gets it.

use super::{reclaim::FOLDER_FINALIZER, *};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
const FOLDERS: &str = "/tmp/hostpath_pv";

pub(super) fn claim(view: &View, means: Means, claim: &Claim) -> Plan {
    match &claim.volume {
        Some(name) => named(view, claim, name),
        None if claim.was_bound && !Defect::RebindLostClaim.is_on() => lose(claim, "it was bound, and names no volume"),
        None if claim.meta.deleted => Plan::new(),
        None => search(view, means, claim),
    }
}

fn named(view: &View, claim: &Claim, name: &Name) -> Plan {
    let refuse = |reason, message: String| match claim.was_bound {
        true => guarded(Fact::Denies { volume: name.clone(), uid: claim.meta.uid.clone() }, lose(claim, &message)),
        false => vec![Act::warn(claim, reason, message)],
    };
    let Some(volume) = view.get::<Volume>(name) else {
        return refuse("FailedBinding", format!("PV {name} does not exist"));
    };
    match &volume.pointer {
        _ if volume.belongs_to(claim) => bind(volume, claim),
        // A reservation, or an import that still has the UID of its claim in another cluster.
        Some(to) if to.claim == claim.meta.name && (to.uid.is_none() || !volume.native) => bind(volume, claim),
        Some(to) => refuse("FailedBinding", format!("PV {name} belongs to another claim, {}", to.claim)),
        None if claim.was_bound || volume.fits(claim) => bind(volume, claim),
        None => vec![Act::warn(claim, "VolumeMismatch", format!("PV {name} is not of the class, size or modes asked"))],
    }
}

fn lose(claim: &Claim, why: &str) -> Plan {
    let mut plan = show(claim, claim.phase, Phase::Lost);
    plan.extend(plan.first().map(|_| Act::warn(claim, "ClaimLost", why)));
    plan
}

fn search(view: &View, means: Means, claim: &Claim) -> Plan {
    let pointing = || view.volumes_pointing_at(&claim.meta.name);
    let reserved = |volume: &&Volume| {
        volume.pointer.as_ref().is_some_and(|to| to.uid.is_none())
            && volume.shape.holds(&claim.shape)
            && !volume.meta.deleted
    };
    let class = view.get::<Class>(&claim.shape.class);
    let matching = || view.market(&claim.shape).filter(|volume: &&Volume| volume.matches(claim));
    // A plan for a busy volume waits, and is then made again.
    let free = || matching().find(|volume| !view.busy.contains(&volume.key())).or_else(|| matching().next());
    match pointing().find(|volume| volume.belongs_to(claim)) {
        Some(begun) if begun.by_controller && Defect::StuckHalfBound.is_on() => return Plan::new(),
        Some(begun) => return bind(begun, claim),
        None => {}
    }
    // With delayed binding, the scheduler makes the match.
    if let Some(volume) = pointing().find(reserved).or_else(|| (!is_delayed(view, &claim.shape)).then(free)?) {
        return bind(volume, claim);
    }
    let defaults = || view.all::<Class>().filter(|class| class.default_since.is_some());
    match (class, claim.wants_default_class.then(|| defaults().max_by_key(|class| class.default_since)).flatten()) {
        (Some(class), _) if class.delayed && !claim.has_node => {
            vec![Act::inform(claim, "WaitForFirstConsumer", "it is bound when a pod needs it")]
        }
        (Some(class), _) if &*class.provisioner != NO_PROVISIONER => provision(means, claim, class),
        (None, Some(default)) => vec![Act::edit(claim, Edit::Class(default.meta.name.clone()))],
        (None, _) if !claim.shape.class.is_empty() => {
            vec![Act::warn(claim, "ProvisioningFailed", format!("there is no class {}", claim.shape.class))]
        }
        _ => vec![Act::inform(claim, "FailedBinding", "no free PV fits it, and nothing provisions one")],
    }
}

pub(super) fn is_delayed(view: &View, shape: &Shape) -> bool {
    view.get::<Class>(&shape.class).is_some_and(|class| class.delayed)
}

fn provision(means: Means, claim: &Claim, class: &Class) -> Plan {
    let (uid, provisioner) = (&claim.meta.uid, &class.provisioner);
    let receipt = Act::Receipt { uid: uid.clone(), class: class.meta.name.clone() };
    if !provisioner.starts_with("kubernetes.io/") {
        return match claim.provisioner.as_ref() == Some(provisioner) {
            true => vec![Act::inform(claim, "ExternalProvisioning", format!("it waits for {provisioner}"))],
            false => vec![receipt, Act::edit(claim, Edit::AskProvisioner(provisioner.clone()))],
        };
    }
    if &**provisioner != HOST_PATH_PROVISIONER || !means.provisions_folders || claim.shape.block {
        return vec![Act::warn(claim, "ProvisioningFailed", format!("{provisioner} cannot make this volume here"))];
    }
    // The PV comes before its folder, so no crash leaves a folder that nothing names.
    let volume = Volume {
        meta: Meta { name: format!("pvc-{uid}").into(), finalizers: vec![FOLDER_FINALIZER.into()], ..Meta::default() },
        shape: claim.shape.clone(),
        source: Source::HostPath(format!("{FOLDERS}/{uid}").into()),
        policy: class.policy,
        provisioner: Some(provisioner.clone()),
        pointer: Some(Pointer { claim: claim.meta.name.clone(), uid: Some(uid.clone()) }),
        ..Volume::default()
    };
    vec![receipt, Act::CreateVolume(volume.into())]
}

/// The writes that are still missing.
fn bind(volume: &Volume, claim: &Claim) -> Plan {
    let mut plan = Plan::new();
    if !volume.belongs_to(claim) || !volume.native {
        let to = Some(Pointer { claim: claim.meta.name.clone(), uid: Some(claim.meta.uid.clone()) });
        plan.push(Act::edit(
            volume,
            Edit::Point { to, by_controller: volume.by_controller || volume.pointer.is_none() },
        ));
    }
    let unmade = volume.own_folder().filter(|_| claim.volume.is_none());
    plan.extend(unmade.map(|path| Act::MakeFolder(claim.key(), path.clone())));
    plan.extend(show(volume, volume.phase, Phase::Bound));
    if claim.volume.is_none() || !claim.was_bound {
        plan.push(Act::edit(
            claim,
            Edit::Bind { volume: volume.meta.name.clone(), by_controller: claim.volume.is_none() },
        ));
    }
    plan.extend((claim.phase != Phase::Bound).then(|| Act::edit(claim, Edit::Granted(volume.shape.clone()))));
    plan
}
