//! A row for each state. Each is also run with a crash after every act, and must end the same way.

use super::*;

/// The world in a few words: each claim, PV and attachment, then nodes, scrubbers and folders.
fn summary(world: &World) -> String {
    let short = |name: &str| if name.starts_with("pvc-") { "new".into() } else { name.to_owned() };
    let words = world.objects.values().filter_map(|object| {
        let deleted = if object.meta().deleted { " deleted" } else { "" };
        Some(match object {
            Object::Volume(Volume { meta, pointer, phase, .. }) => {
                let to = pointer.as_ref().map(|to| format!("{}{}", if to.uid.is_some() { ">" } else { "~" }, to.claim));
                format!("{}{} {phase}{deleted}", short(&meta.name), to.unwrap_or_default())
            }
            Object::Claim(Claim { meta, volume, phase, provisioner, .. }) => {
                let to = volume.as_ref().or(provisioner.as_ref()).map(|to| format!(">{}", short(to)));
                format!("{}{} {phase}{deleted}", meta.name, to.unwrap_or_default())
            }
            Object::Attachment(Attachment { volume, node, .. }) => format!("{volume}@{node}{deleted}"),
            Object::Node(node) if node.out_of_service().is_some() => format!("{} out", node.meta.name),
            Object::Node(node) if !node.told.is_empty() => format!("{} told", node.meta.name),
            Object::Pod(pod) if pod.meta.name.starts_with(SCRUBBER) => "scrubber".into(),
            _ => return None,
        })
    });
    Vec::from_iter(words.chain(world.folders.iter().map(|_| "folder".into()))).join(", ")
}

#[track_caller]
fn row(world: &World, outcome: &str, reason: &str) {
    let mut calm = world.clone();
    calm.settle();
    assert_eq!(summary(&calm), outcome);
    assert!(
        if reason.is_empty() { calm.reasons.is_empty() } else { calm.reasons.contains(&reason) },
        "{:?}",
        calm.reasons
    );
    for acts in 1..30 {
        let mut crashed = world.clone();
        let mut process = Process::start(&crashed);
        for _ in 0..acts {
            if !process.advance(&mut crashed, 0) {
                process.catch_up(&crashed);
                process.cache.view.everything().iter().for_each(|task| process.plan(task));
            }
        }
        crashed.settle();
        assert_eq!(summary(&crashed), outcome, "after a crash at act {acts}");
    }
}

macro_rules! world {
    ($($object:expr),* $(,)?) => {{
        let mut world = World::default();
        world.put(class("static", "kubernetes.io/no-provisioner"));
        $(world.put($object.clone());)*
        world
    }};
}

fn bound_pair() -> (Volume, Claim) {
    (
        Volume { pointer: pointer("c"), native: true, by_controller: true, phase: Phase::Bound, ..volume("v") },
        Claim { volume: Some("v".into()), was_bound: true, phase: Phase::Bound, ..claim("c") },
    )
}

fn deleted<T: Into<Object>>(object: T) -> Object {
    let mut object = object.into();
    object.meta_mut().deleted = true;
    object
}

#[test]
fn half_made_and_mistaken_bindings_are_finished_undone_or_explained() {
    let ((v, c), asks) = (bound_pair(), |name| Claim { volume: Some("v".into()), ..claim(name) });
    let (begun, reservation) =
        (Volume { pointer: pointer("c"), ..volume("w") }, Pointer { claim: "c".into(), uid: None });
    row(&world![v, c], "v>c Bound, c>v Bound", "");
    row(&world![volume("v"), claim("c")], "v>c Bound, c>v Bound", "");
    row(&world![volume("v"), begun, claim("c")], "v Available, w>c Bound, c>w Bound", "");
    let reserved = Volume { pointer: Some(reservation), ..volume("w") };
    row(&world![volume("v"), reserved, claim("c")], "v Available, w>c Bound, c>w Bound", "");
    row(&world![reserved, claim("d")], "w~c Available, d Pending", "FailedBinding");
    row(&world![volume("v"), asks("c")], "v>c Bound, c>v Bound", "");
    row(
        &world![Volume { shape: Shape::default(), ..volume("v") }, asks("c")],
        "v Available, c>v Pending",
        "VolumeMismatch",
    );
    row(&world![asks("c")], "c>v Pending", "FailedBinding");
    row(&world![v, c, Volume { by_controller: true, ..begun.clone() }], "v>c Bound, w Available, c>v Bound", "");
    row(&world![v, c, begun], "v>c Bound, w~c Available, c>v Bound", "");
    let spare = Volume { provisioner: Some(DRIVER.into()), policy: Policy::Delete, ..begun };
    row(&world![v, c, spare], "v>c Bound, w>c Released, c>v Bound", "");
    row(&world![v, c, asks("d")], "v>c Bound, c>v Bound, d>v Pending", "FailedBinding");
    row(&world![v, c, Claim { was_bound: true, ..asks("d") }], "v>c Bound, c>v Bound, d>v Lost", "ClaimLost");
    row(&world![volume("w"), c], "w Available, c>v Lost", "ClaimLost");
    row(&world![volume("w"), Claim { was_bound: true, ..claim("c") }], "w Available, c Lost", "ClaimLost");
}

#[test]
fn a_match_honours_class_size_modes_selector_and_delay() {
    let shaped = |name, change: fn(&mut Shape)| {
        let mut volume = volume(name);
        change(&mut volume.shape);
        volume
    };
    let changes: [fn(&mut Shape); 5] = [
        |s| s.class = "other".into(),
        |s| s.bytes = 9,
        |s| s.modes = 4,
        |s| s.block = true,
        |s| s.attributes_class = "gold".into(),
    ];
    for change in changes {
        row(&world![shaped("v", change), claim("c")], "v Available, c Pending", "FailedBinding");
    }
    let (large, wide) = (shaped("u", |shape| shape.bytes = 99), shaped("v", |shape| shape.modes = 9));
    row(&world![large, wide, volume("w"), claim("c")], "u Available, v Available, w>c Bound, c>w Bound", "");
    let labelled = Volume { labels: [("tier".into(), "gold".into())].into(), ..volume("w") };
    let picky = Claim { selector: Some([("tier", "gold")].into_iter().collect()), ..claim("c") };
    row(&world![volume("v"), labelled, picky], "v Available, w>c Bound, c>w Bound", "");
    let delayed = Class { delayed: true, ..class("static", "kubernetes.io/no-provisioner") };
    row(&world![delayed, volume("v"), claim("c")], "v Available, c Pending", "WaitForFirstConsumer");
}

#[test]
fn a_claim_with_no_volume_is_provisioned_or_told_why_not() {
    let of_class = |name: &str| Claim { shape: Shape { class: name.into(), ..claim("c").shape }, ..claim("c") };
    row(&world![class("x", DRIVER), of_class("x")], "c>disks Pending", "ExternalProvisioning");
    row(&world![class("x", HOST_PATH_PROVISIONER), of_class("x")], "new>c Bound, c>new Bound, folder", "");
    row(&world![of_class("x")], "c Pending", "ProvisioningFailed");
    let (default, unclassed) =
        (Class { default_since: Some(1), ..class("x", DRIVER) }, Claim { wants_default_class: true, ..of_class("") });
    row(&world![default, unclassed], "c>disks Pending", "ExternalProvisioning");
    row(&world![default, of_class("")], "c Pending", "FailedBinding");
}

#[test]
fn a_released_volume_gets_its_policy_once_no_pod_has_it() {
    let (v, _) = bound_pair();
    let folder = |policy| Volume { policy, source: Source::HostPath("/tmp/v".into()), ..v.clone() };
    let with_folder = |world: World| World { folders: ["/tmp/v".into()].into(), ..world };
    row(&world![v], "v>c Released", "");
    row(&with_folder(world![folder(Policy::Delete)]), "", "");
    row(&with_folder(world![deleted(folder(Policy::Delete))]), "", "");
    row(&with_folder(world![folder(Policy::Delete), pod("p", "c", "n")]), "v>c Released, folder", "VolumeInUse");
    let theirs = Volume { provisioner: Some("theirs".into()), ..folder(Policy::Delete) };
    row(&with_folder(world![theirs]), "v>c Released, folder", "");
    let outside = Volume { source: Source::HostPath("/tmp/../etc".into()), ..folder(Policy::Delete) };
    row(&world![outside], "v>c Failed", "VolumeFailedReclaim");

    let scrubber = |run| Pod { run, claims: Vec::new(), ..pod(&format!("{SCRUBBER}v"), "", "n") };
    let after =
        |failed| Volume { scrubs: Scrubs { asked: 1, failed }, phase: Phase::Released, ..folder(Policy::Recycle) };
    row(&world![folder(Policy::Recycle)], "v>c Released, scrubber", "");
    row(&world![folder(Policy::Recycle), pod("p", "c", "n")], "v>c Released", "VolumeInUse");
    row(&world![after(0), scrubber(Run::Going)], "v>c Released, scrubber", "");
    // One that this release did not ask for proves nothing.
    row(&world![folder(Policy::Recycle), scrubber(Run::Succeeded)], "v>c Released, scrubber", "");
    row(&world![volume("v"), scrubber(Run::Going)], "v Available", "");
    row(&world![after(0), scrubber(Run::Stopped)], "v>c Released, scrubber", "VolumeFailedRecycle");
    row(&world![after(MAX_SCRUBS)], "v>c Failed", "VolumeFailedReclaim");
    // A crash between its two acts costs one more scrub, so this has no single outcome.
    let mut scrubbed = world![after(0), scrubber(Run::Succeeded)];
    scrubbed.settle();
    assert_eq!(summary(&scrubbed), "v Available");
}

#[test]
fn an_import_waits_for_its_claim_and_a_volume_ordered_here_does_not() {
    let import = Volume { pointer: pointer("c"), policy: Policy::Delete, phase: Phase::Pending, ..volume("import") };
    let mut arrived = Claim { volume: Some("import".into()), was_bound: true, ..claim("c") };
    arrived.meta.uid = "new".into();
    row(&world![import], "import>c Available", "WaitingForClaim");
    row(&world![deleted(import.clone())], "", "WaitingForClaim");
    let mut world = world![import, arrived];
    world.settle();
    assert_eq!(summary(&world), "import>c Bound, c>import Bound");
    row(&World { receipts: ["uid-c".into()].into(), ..world![import] }, "import>c Released", "");
}

#[test]
fn what_is_in_use_is_protected() {
    let (v, c) = bound_pair();
    let local = Volume { source: Source::Other, ..v.clone() };
    row(&world![local, deleted(c.clone()), pod("p", "c", "n")], "v>c Bound, c>v Bound deleted", "");
    row(&world![v, deleted(c.clone()), Pod { node: None, ..pod("p", "c", "n") }], "v>c Released", "");
    row(&world![deleted(v.clone()), c], "v>c Bound deleted, c>v Bound", "");
    row(&world![deleted(v.clone()), deleted(c.clone())], "", "");
    let mut bare = world![Claim { meta: Meta { finalizers: Vec::new(), ..c.meta.clone() }, ..c }, v];
    bare.settle();
    assert!(bare.get::<Claim>("c").unwrap().meta.has(CLAIM_FINALIZER));
}

#[test]
fn a_volume_is_attached_where_it_is_wanted_and_kept_where_it_is_mounted() {
    let ((v, c), on_a, pair) = (bound_pair(), attachment("v", "a"), "v>c Bound, c>v Bound");
    let name = on_a.meta.name.clone();
    let using = Node { in_use: vec![name.clone()], told: [(name, kubelet_name(DRIVER, "v"))].into(), ..node("a") };
    let (here, there) = (pod("p", "c", "a"), pod("q", "c", "b"));
    row(&world![v, c, node("a"), here], &format!("{pair}, v@a"), "");
    row(&world![v, c, node("a"), here, on_a], &format!("{pair}, a told, v@a"), "");
    row(&world![v, c, node("a"), here, Driver { meta: class(DRIVER, "").meta, attaches: false }], pair, "");
    row(&world![v, c, node("a"), Pod { run: Run::Succeeded, ..here.clone() }], pair, "");
    row(&world![v, c, using, on_a], &format!("{pair}, a told, v@a"), "");
    row(&world![using, on_a], "a told, v@a", "");
    row(&world![v, c, Node { in_use: Vec::new(), ..using.clone() }, on_a], &format!("{pair}, v@a deleted"), "");
    row(&world![v, c, Node { taints: vec![taint("")], ..using }, on_a], &format!("{pair}, a out, v@a deleted"), "");
    row(&world![node("a"), on_a], "v@a deleted", "");
    row(&world![v, c, on_a], &format!("{pair}, v@a deleted"), "");
    // An attach that failed may have worked all the same.
    let uncertain = Attachment { attached: false, ..on_a.clone() };
    row(&world![v, c, node("a"), node("b"), uncertain, there], &format!("{pair}, v@a deleted"), "FailedAttachVolume");
    let mut shared =
        world![Volume { shape: Shape { modes: 8, ..v.shape.clone() }, ..v }, c, node("a"), node("b"), here, there];
    shared.settle();
    assert_eq!(shared.all::<Attachment>().count(), 2);
}

#[test]
fn only_a_node_that_is_proven_off_is_taken_out_of_service() {
    let lost = Node { ready: false, ..node("a") };
    row(&world![lost], "", "");
    row(&World { off: ["a".into()].into(), ..world![lost] }, "a out", "Fenced");
    row(&world![Node { taints: vec![taint(FENCED)], ..node("a") }], "", "");
    row(&world![Node { taints: vec![taint("by-hand")], ..node("a") }], "a out", "");
}
