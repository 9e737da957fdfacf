//! The reference storage controller, and the faults that hit either controller.

use std::process::Stdio;

use crate::support::*;

#[test]
fn smoke_passes_whole_with_the_reference_controller_and_a_dead_node_fails_over_by_itself() {
    let ran = Bench::new().run("run node-shutdown-fenced --suite smoke --controller reference");
    ran.expect(0, &["passed migration-delete-policy", "6 passed"]);
}

#[test]
fn the_stock_controller_survives_forced_races() {
    Bench::new().run("run claims-race-two-controllers binding-killed-at-each-write --jobs 1").expect(0, &["2 passed"]);
}

#[test]
fn a_controller_that_trusts_its_cache_is_blamed_for_a_double_binding() {
    let ran = Bench::new().run("run claims-race-stale-view --defect double-bind");
    ran.expect(1, &["binding (blame: controller)", "without a release"]);
}

#[test]
fn a_standby_leads_once_the_leader_is_silent_and_the_old_leader_then_stops() {
    use rustix::process::Signal;
    let bench = Bench::new();
    let kubeconfig = bench.cluster_up("--controller none");
    let start = |name: &str| {
        let options =
            format!("--kubeconfig {} --identity {name} --leader-elect-lease-duration 6s", kubeconfig.display());
        let mut command = bench.program(volquake(), &format!("reference storage-controller {options}"));
        Reaped(command.stdout(Stdio::null()).stderr(std::fs::File::create(bench.path(name)).unwrap()).spawn().unwrap())
    };
    let said = |name: &str, text: &str| std::fs::read_to_string(bench.path(name)).unwrap().contains(text);
    let mut first = start("first");
    eventually("a leader", 60, || said("first", "leading in term 1"));
    let _second = start("second");
    signal(first.0.id(), Signal::STOP);
    let paused = std::time::Instant::now();
    eventually("a successor", 60, || said("second", "leading in term 2"));
    assert!(paused.elapsed().as_secs() >= 5, "the lease was taken early");
    signal(first.0.id(), Signal::CONT);
    eventually("the old leader to stop", 60, || said("first", "error:"));
    assert!(!first.0.wait().unwrap().success());
}

struct Reaped(std::process::Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}
