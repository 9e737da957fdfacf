//! Offering a volume, releasing it, and doing with it what its policy says.

use super::*;

/// Keeps a PV until its folder is gone, even if the PV was deleted first.
pub(super) const FOLDER_FINALIZER: &str = "kubernetes.io/pv-controller";
pub const MAX_SCRUBS: u32 = 5;

pub(super) fn volume(view: &View, means: Means, volume: &Volume) -> Plan {
    let Some(Pointer { claim: name, uid: Some(uid) }) = &volume.pointer else { return offer(view, means, volume) };
    match view.get::<Claim>(name).filter(|claim| claim.meta.uid == *uid) {
        // The claim's own step finishes the binding.
        Some(claim) if claim.volume.as_ref().is_none_or(|named| *named == volume.meta.name) => Plan::new(),
        Some(_) if volume.provisioner.is_some() && volume.policy == Policy::Delete => {
            release(view, means, volume, None)
        }
        Some(_) => vec![unbind(volume, name)],
        None => {
            let gone = Fact::Gone(Key(Kind::Claim, name.clone()), uid.clone());
            if volume.native {
                guarded(gone, release(view, means, volume, Some(name)))
            } else {
                guard_import(view, volume, uid, gone)
            }
        }
    }
}

fn offer(view: &View, means: Means, volume: &Volume) -> Plan {
    let wants_it = |claim: &&Claim| volume.matches(claim) && !view.busy.contains(&claim.key());
    let taker = (volume.is_free() && !bind::is_delayed(view, &volume.shape))
        .then(|| view.market(&volume.shape).find(wants_it))
        .flatten();
    let taking = taker.map(|claim| bind::claim(view, means, claim)).unwrap_or_default();
    first_of([&|| taking.clone(), &|| show(volume, volume.phase, Phase::Available), &|| let_go(volume)])
}

/// A claim that this cluster never had may be about to be imported. Only a receipt shows that it was here, and is gone.
fn guard_import(view: &View, volume: &Volume, uid: &Name, gone: Fact) -> Plan {
    let message = "its claim is unknown in this cluster, so it waits for that claim to be imported";
    let waiting = [
        show(volume, volume.phase, Phase::Available),
        vec![Act::warn(volume, "WaitingForClaim", message)],
        let_go(volume),
        protect::volume(view, volume),
    ];
    // A receipt comes before its PV, so asking again would only cost requests.
    if volume.phase == Phase::Available {
        return waiting.concat();
    }
    vec![
        Act::confirm(gone),
        Act::Unless(Fact::HasReceipt(uid.clone()), waiting.concat()),
        Act::edit(volume, Edit::Point { to: volume.pointer.clone(), by_controller: volume.by_controller }),
    ]
}

/// Lets a deleted PV go, and leaves its folder.
fn let_go(volume: &Volume) -> Plan {
    let held = volume.meta.deleted && volume.meta.has(FOLDER_FINALIZER);
    Plan::from_iter(held.then(|| Act::edit(volume, Edit::Finalizer(FOLDER_FINALIZER, false))))
}

/// A user's reservation stays.
fn unbind(volume: &Volume, claim: &Name) -> Act {
    let to = (!volume.by_controller).then(|| Pointer { claim: claim.clone(), uid: None });
    Act::edit(volume, Edit::Point { to, by_controller: false })
}

/// Pods may outlive the claim that the volume `served`, if its protection was removed by hand.
fn release(view: &View, means: Means, volume: &Volume, served: Option<&Name>) -> Plan {
    let released = || show(volume, volume.phase, Phase::Released);
    let fail = |why: &str| {
        let plan = show(volume, volume.phase, Phase::Failed);
        let warning = plan.first().map(|_| Act::warn(volume, "VolumeFailedReclaim", why));
        [plan, Plan::from_iter(warning)].concat()
    };
    let careless = volume.policy == Policy::Recycle && Defect::RecycleWhileInUse.is_on();
    let when_unused = |plan: Plan| match served.filter(|_| !careless) {
        Some(claim) if view.pods_using(claim).next().is_some() => {
            [released(), vec![Act::warn(volume, "VolumeInUse", "a pod still uses it")]].concat()
        }
        Some(claim) => [released(), guarded(Fact::Unused(claim.clone()), plan)].concat(),
        None => [released(), plan].concat(),
    };
    match (volume.policy, &volume.source, served) {
        (Policy::Retain, ..) => [released(), let_go(volume)].concat(),
        // Its provisioner deletes it once it is Released.
        (Policy::Delete, Source::Csi { .. }, _) => released(),
        (Policy::Delete, ..) if volume.provisioner.is_some() && volume.own_folder().is_none() => released(),
        (Policy::Delete, Source::HostPath(path), _) if is_removable(path) => when_unused(remove(volume, path)),
        (Policy::Recycle, Source::HostPath(path), Some(claim)) if means.scrubs && !volume.meta.deleted => {
            match scrubber(view, &volume.meta.name) {
                Some(pod) => follow_scrubber(volume, claim, pod),
                None if volume.scrubs.failed >= MAX_SCRUBS => fail(&format!("{MAX_SCRUBS} scrubbers have failed")),
                None => when_unused(vec![
                    Act::edit(
                        volume,
                        Edit::Scrubs(Scrubs { asked: volume.scrubs.asked.saturating_add(1), ..volume.scrubs }),
                    ),
                    Act::StartScrubber { volume: volume.meta.name.clone(), path: path.clone() },
                ]),
            }
        }
        (policy, ..) => fail(&format!("the policy {policy} cannot be applied to this volume")),
    }
}

fn remove(volume: &Volume, path: &Name) -> Plan {
    // The first edit proves that the view of the PV is current.
    let mut plan = vec![Act::edit(volume, Edit::Phase(Phase::Released)), Act::RemoveFolder(volume.key(), path.clone())];
    let held = [FOLDER_FINALIZER, protect::VOLUME_FINALIZER].into_iter().filter(|name| volume.meta.has(name));
    match volume.meta.deleted {
        true => plan.extend(held.map(|name| Act::edit(volume, Edit::Finalizer(name, false)))),
        false => plan.push(Act::Delete(volume.key())),
    }
    plan
}

fn is_removable(path: &str) -> bool {
    path.strip_prefix(REMOVABLE).is_some_and(|rest| rest.split('/').all(|part| !["", ".", ".."].contains(&part)))
}

fn scrubber<'a>(view: &'a View, volume: &Name) -> Option<&'a Pod> {
    view.get(&format!("{SCRUBBER}{volume}").into())
}

/// Removes a scrubber that the PV's present release did not ask for.
pub(super) fn stray_scrubber(view: &View, name: &Name) -> Plan {
    let recycled =
        |volume: &Volume| volume.scrubs.asked > 0 && volume.policy == Policy::Recycle && !volume.meta.deleted;
    let owned = view
        .get(name)
        .is_some_and(|volume: &Volume| recycled(volume) && volume.pointer.as_ref().is_some_and(|to| to.uid.is_some()));
    Plan::from_iter(scrubber(view, name).filter(|pod| !owned && !pod.meta.deleted).map(|pod| Act::Delete(pod.key())))
}

/// The pod goes first. Left behind, its success could be taken for that of the volume's next scrub.
fn follow_scrubber(volume: &Volume, claim: &Name, pod: &Pod) -> Plan {
    match pod.run {
        _ if pod.meta.deleted => Plan::new(),
        Run::Going => Plan::new(),
        Run::Succeeded => vec![Act::Delete(pod.key()), unbind(volume, claim)],
        Run::Stopped => {
            let scrubs = Scrubs { failed: volume.scrubs.failed + 1, ..volume.scrubs };
            vec![
                Act::Delete(pod.key()),
                Act::edit(volume, Edit::Scrubs(scrubs)),
                Act::warn(volume, "VolumeFailedRecycle", format!("scrubber {} failed", scrubs.failed)),
            ]
        }
    }
}
