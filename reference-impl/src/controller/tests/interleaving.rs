//! Controllers with stale caches and crashes, beside users, kubelets, an attacher and scrubbers, in any order.

use proptest::{prelude::*, test_runner::RngSeed};
use strum::IntoEnumIterator;

use super::*;

const NODES: [&str; 2] = ["a", "b"];

fn pick<T: Typed + Clone>(world: &World, choice: usize) -> Option<T> {
    world.all::<T>().nth(choice.checked_rem(world.all::<T>().count())?).cloned()
}

fn user(world: &mut World, choice: usize) -> Option<Object> {
    let (number, which) = (world.log.len(), choice / 8);
    match choice % 8 {
        0 => {
            let (source, policy) = match which % 3 {
                0 => (Source::HostPath(format!("/data/{number}").into()), Policy::Recycle),
                _ => (volume(&format!("v{number}")).source, Policy::Retain),
            };
            Some(world.put(Volume { source, policy, phase: Phase::Pending, ..volume(&format!("v{number}")) }))
        }
        // Names are used again, as a StatefulSet's are.
        1 | 2 => {
            let mut claim =
                Some(claim(&format!("c{}", which % 4))).filter(|new| world.get::<Claim>(&new.meta.name).is_none())?;
            (claim.meta.uid, claim.shape.class) =
                (format!("uid-{number}").into(), ["static", "static", "folders"][which % 3].into());
            Some(world.put(claim))
        }
        3 => world.delete(&pick::<Claim>(world, which)?.key()),
        4 => Some(world.put(Volume {
            pointer: pointer("c0"),
            policy: Policy::Delete,
            phase: Phase::Pending,
            ..volume(&format!("import{number}"))
        })),
        5 | 6 => {
            let claim =
                pick::<Claim>(world, which).filter(|claim| claim.phase == Phase::Bound && !claim.meta.deleted)?;
            Some(world.put(pod(&format!("p{number}"), &claim.meta.name, NODES[which % 2])))
        }
        _ => world.delete(&pick::<Pod>(world, which).filter(|pod| pod.node.is_some())?.key()),
    }
}

/// One move towards mounting or unmounting the attachment's volume.
fn kubelet(world: &mut World, attachment: &Attachment) {
    let (name, mut node) = (&attachment.meta.name, world.get::<Node>(&attachment.node).unwrap().clone());
    let has_it = |pod: &Pod| {
        world.get::<Claim>(&pod.claims[0]).is_some_and(|claim| claim.volume.as_ref() == Some(&attachment.volume))
    };
    let wanted = world.all::<Pod>().any(|pod| pod.node.as_ref() == Some(&attachment.node) && has_it(pod));
    match (wanted, node.in_use.contains(name), world.mounted.contains(name)) {
        (true, false, _) => node.in_use.push(name.clone()),
        (true, true, _) => return world.mounted.extend(node.told.contains_key(name).then(|| name.clone())),
        (false, _, true) => return world.mounted.retain(|other| other != name),
        (false, true, false) => node.in_use.retain(|other| other != name),
        (false, false, false) => return,
    }
    world.put(node);
}

fn attacher(world: &mut World, mut attachment: Attachment) {
    if attachment.meta.deleted || !attachment.attached {
        attachment.attached = true;
        attachment.meta.finalizers.retain(|_| !attachment.meta.deleted);
        world.put(attachment);
    }
}

fn scrubbers(world: &mut World, run: Run) {
    let running = Vec::from_iter(world.all::<Pod>().filter(|pod| pod.node.is_none() && pod.run == Run::Going).cloned());
    running.into_iter().for_each(|pod| drop(world.put(Pod { run, ..pod })));
}

fn play(controllers: usize, moves: &[(u8, usize)]) -> World {
    let mut world = World::default();
    NODES.iter().for_each(|name| drop(world.put(node(name))));
    world.put(class("static", "kubernetes.io/no-provisioner"));
    world.put(class("folders", HOST_PATH_PROVISIONER));
    let mut processes = Vec::from_iter((0..controllers).map(|_| Process::start(&world)));
    for &(kind, choice) in moves {
        let (process, choice) = (&mut processes[choice % controllers], choice / controllers);
        match (kind, pick::<Attachment>(&world, choice)) {
            (0, _) => *process = Process::start(&world),
            (1..=9, _) => drop(user(&mut world, choice)),
            (10..=11, _) => scrubbers(&mut world, [Run::Succeeded, Run::Stopped][choice % 2]),
            (12..=15, Some(attachment)) => attacher(&mut world, attachment),
            // Only the election keeps two controllers from attaching and detaching at cross purposes.
            (16..=23, Some(attachment)) if controllers == 1 => kubelet(&mut world, &attachment),
            (24..=49, _) => {
                (0..=choice % 3).for_each(|_| _ = process.watch(&world, Kind::iter().nth(choice % 5).unwrap()))
            }
            (50..=69, _) => {
                let tasks = process.cache.view.everything();
                process.plan(&tasks[choice % tasks.len()]);
            }
            _ => _ = process.advance(&mut world, choice),
        }
        let twice = |one: &Attachment| {
            world.all::<Attachment>().any(|other| other.volume == one.volume && other.node != one.node)
        };
        assert!(controllers > 1 || !world.all().any(twice), "a ReadWriteOnce volume is attached to two nodes");
    }
    world
}

fn assert_at_rest(world: &mut World) {
    for _ in 0..8 {
        world.settle();
        scrubbers(world, Run::Succeeded);
        for attachment in Vec::from_iter(world.all::<Attachment>().cloned()) {
            kubelet(world, &attachment);
            attacher(world, attachment);
        }
    }
    for claim in world.all::<Claim>() {
        let volume = claim.volume.as_ref().map(|name| world.get::<Volume>(name).unwrap());
        assert!(volume.is_none_or(
            |volume| volume.belongs_to(claim) && (volume.phase, claim.phase) == (Phase::Bound, Phase::Bound)
        ));
        assert!(
            volume.is_some() || !world.all::<Volume>().any(|volume| volume.is_free() && volume.matches(claim)),
            "{claim:?} waits"
        );
        assert!(
            volume.and_then(Volume::own_folder).is_none_or(|folder| world.folders.contains(folder)),
            "{claim:?} has no folder"
        );
        assert!(volume.is_some() || &*claim.shape.class == "static", "{claim:?} is not provisioned");
    }
    for folder in &world.folders {
        assert!(world.all::<Volume>().any(|volume| volume.own_folder() == Some(folder)), "{folder} has leaked");
    }
    let used = |attachment: &Attachment| world.mounted.contains(&attachment.meta.name);
    assert!(world.all().all(used), "an attachment has no user");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 60, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn nothing_unsafe_happens_and_all_comes_to_rest(controllers in 1..=2usize, moves in prop::collection::vec((0..100u8, 0..1usize << 16), 800..1500)) {
        assert_at_rest(&mut play(controllers, &moves));
    }
}
