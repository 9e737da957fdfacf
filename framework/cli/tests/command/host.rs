//! A run leaves the host as it found it.

use std::path::Path;

use rustix::process::Signal;
use volquake_cluster::host::Resource;

use crate::support::*;

/// It stops with one node frozen under I/O and another cut off, and waits for a call that never comes.
const STUCK: &str = "title: t
steps:
  - claim: {name: raw, block: true}
  - start-pod: {name: writer, volume: raw}
  - cut: {node: b, from: storage}
  - freeze: a
  - wait: {answered: DeleteSnapshot}
";

/// The paths of a run's processes, cgroups, loop devices and files.
fn footprint(run: &Path) -> Vec<std::path::PathBuf> {
    let mut paths = vec![run.to_owned()];
    for line in std::fs::read_to_string(run.join("lab-0/ledger.jsonl")).unwrap().lines().filter(|line| !line.is_empty())
    {
        match serde_json::from_str(line).unwrap() {
            Resource::Loop(index) => paths.push(format!("/sys/block/loop{index}").into()),
            Resource::Cgroup(path) => paths.push(path),
            _ => {}
        }
    }
    let id = run.to_string_lossy().rsplit('-').next().unwrap().to_owned();
    let processes = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    paths.extend(
        processes
            .filter(|process| {
                std::fs::read_to_string(process.join("cgroup")).is_ok_and(|cgroups| cgroups.contains(&id))
            })
            .map(|process| process.join("exe")),
    );
    assert!(paths.len() > 50, "{paths:?}");
    paths
}

fn remaining(paths: &[std::path::PathBuf]) -> Vec<&std::path::PathBuf> {
    paths.iter().filter(|path| path.exists()).collect()
}

fn start_stuck(bench: &Bench, report: &str) -> (std::process::Child, std::path::PathBuf) {
    bench.write("stuck.yaml", STUCK);
    let (others, run) = (bench.runs(), bench.start(&format!("run stuck.yaml --report-dir {report}")));
    bench.await_history(report, "stuck", "DeleteSnapshot");
    (run, bench.runs().into_iter().find(|folder| !others.contains(folder)).unwrap())
}

#[test]
fn ctrl_c_leaves_nothing_and_cleanup_after_a_kill_spares_a_live_run() {
    let (bench, before) = (Bench::new(), shared_state());
    let (live, live_folder) = start_stuck(&bench, "live");
    let (mut dead, dead_folder) = start_stuck(&bench, "dead");
    let (of_live, of_dead) = (footprint(&live_folder), footprint(&dead_folder));
    assert_eq!(shared_state(), before);

    bench.kill_with_guard(&mut dead, &dead_folder);
    assert!(remaining(&of_dead).len() > 50);
    bench.run("cleanup").expect(0, &["removed what run", "is live, and stays"]);
    assert_eq!(remaining(&of_dead), [] as [&Path; 0]);
    assert!(remaining(&of_live).len() > 50);
    for (file, phrase) in [("junit.xml", "<error"), ("summary.md", "Inconclusive"), ("report.html", "</html>")] {
        assert!(bench.read(&format!("dead/{file}")).contains(phrase), "{file}");
    }
    bench.run("check dead").expect(3, &["stops before the scenario's end"]);

    signal(live.id(), Signal::INT);
    Ran::from(live.wait_with_output().unwrap()).expect(3, &["the run was interrupted"]);
    assert!(bench.read("live/report.html").contains("freeze: a"));
    assert_eq!(remaining(&of_live), [] as [&Path; 0]);
    assert_eq!(shared_state(), before);
}

#[test]
fn a_run_that_is_killed_is_cleaned_up_by_its_guard() {
    let bench = Bench::new();
    let (mut run, folder) = start_stuck(&bench, "report");
    let paths = footprint(&folder);
    run.kill().unwrap();
    run.wait().unwrap();
    eventually("the guard", 60, || remaining(&paths).is_empty());
}

#[test]
fn a_cluster_that_is_up_has_no_route_out_and_no_device_of_the_hosts_and_stays_until_it_is_taken_down() {
    let bench = Bench::new();
    let kubeconfig = bench.cluster_up("");
    let paths = footprint(&bench.runs()[0]);
    let kubelet = paths
        .iter()
        .find(|path| path.read_link().is_ok_and(|program| program.ends_with("kubelet")))
        .unwrap()
        .with_file_name("");
    assert!(
        !std::fs::read_to_string(kubelet.join("net/route"))
            .unwrap()
            .lines()
            .any(|route| route.split('\t').nth(1) == Some("00000000"))
    );
    for device in std::fs::read_dir(kubelet.join("root/dev")).unwrap().flatten() {
        if std::os::unix::fs::FileTypeExt::is_block_device(&device.file_type().unwrap()) {
            assert!(paths.contains(&Path::new("/sys/block").join(device.file_name())), "{device:?}");
        }
    }

    bench.run("cleanup").expect(0, &["was kept"]);
    assert!(kubeconfig.exists());
    bench.run("cluster down").expect(0, &["removed"]);
    assert_eq!(remaining(&paths), [] as [&Path; 0]);
}
