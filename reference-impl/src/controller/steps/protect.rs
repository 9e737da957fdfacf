//! Keeping a claim while a pod uses it, and a PV while it is bound.

use super::*;

pub const CLAIM_FINALIZER: &str = "kubernetes.io/pvc-protection";
pub const VOLUME_FINALIZER: &str = "kubernetes.io/pv-protection";

pub(super) fn claim(view: &View, claim: &Claim) -> Plan {
    let set = |present| vec![Act::edit(claim, Edit::Finalizer(CLAIM_FINALIZER, present))];
    match (claim.meta.deleted, claim.meta.has(CLAIM_FINALIZER)) {
        (false, false) => set(true),
        (true, true) if view.pods_using(&claim.meta.name).next().is_some() => Plan::new(),
        (true, true) if Defect::ProtectionStaleCache.is_on() => set(false),
        (true, true) => guarded(Fact::Unused(claim.meta.name.clone()), set(false)),
        _ => Plan::new(),
    }
}

pub(super) fn volume(view: &View, volume: &Volume) -> Plan {
    let set = |present| vec![Act::edit(volume, Edit::Finalizer(VOLUME_FINALIZER, present))];
    match (volume.meta.deleted, volume.meta.has(VOLUME_FINALIZER), &volume.pointer) {
        (false, false, _) => set(true),
        (true, true, Some(Pointer { claim: name, uid: Some(uid) })) => {
            match view.get::<Claim>(name).filter(|claim| claim.meta.uid == *uid) {
                Some(claim) if claim.volume.as_ref().is_some_and(|named| *named != volume.meta.name) => set(false),
                Some(_) => Plan::new(),
                None => guarded(Fact::Gone(Key(Kind::Claim, name.clone()), uid.clone()), set(false)),
            }
        }
        (true, true, _) => set(false),
        _ => Plan::new(),
    }
}
