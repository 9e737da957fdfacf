//! The suite fails when it should.

use crate::support::*;

#[test]
fn each_headline_defect_is_caught_and_a_saved_history_is_judged_alike() {
    let bench = Bench::new();
    bench.run(&format!("selftest {HEADLINE_DEFECTS}")).expect(0, &["5 passed"]);
    let lost =
        ["durability (blame: driver): volume data (vol-", "They were fsynced on node-1", "after power-off node-1"];
    bench.run("check volquake-report/ack-before-flush.node-shutdown").expect(1, &lost);
    let page = bench.read("volquake-report/report.html");
    assert!(page.contains("acknowledged and then lost") && page.contains("volquake selftest ack-before-flush<"));
    bench.run("check volquake-report/clean.node-shutdown").expect(0, &["failover took"]);
    bench.run("check volquake-report/clean.migration-delete-policy --strict").expect(1, &["1 known"]);
}

#[test]
fn a_real_bug_of_kubernetes_1_32_3_is_caught_and_its_fix_is_seen() {
    let bench = Bench::new();
    bench.run("run pvc-deleted-in-use --kubernetes 1.32.3").expect(
        1,
        &["in-use (blame: kubernetes)", "NodeUnpublishVolume", "volquake run pvc-deleted-in-use --kubernetes 1.32.3\n"],
    );
    bench.run("check volquake-report --gate driver").expect(0, &["1 failed"]);
    bench.run("run pvc-deleted-in-use --kubernetes 1.33.4").expect(0, &["1 passed"]);
}

#[test]
fn a_driver_survives_the_faults_that_no_built_in_scenario_uses() {
    let bench = Bench::new();
    let steps =
        "[claim: {name: data}, start-pod: {name: writer, volume: data}, kill-pod: writer, wait: {writes: writer},
        kill-process: etcd, kill-process: api-server, kill-process: controller-manager, kill-process: scheduler,
        kill-kubelet: a, wait: {writes: writer}, start-kubelet: a, kill-plugin: controller,
        trap: {call: NodeUnpublishVolume, action: {delay: 200ms}}, trap: {call: NodeUnstageVolume, action: hold},
        stop-pod: writer, wait: {trapped: NodeUnstageVolume}]";
    bench.write("faults.yaml", &format!("title: t\nsteps: {steps}"));
    bench.run("run faults.yaml").expect(0, &["1 passed"]);
}
