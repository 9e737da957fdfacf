//! The `vm` provider, and `existing` on its guests by SSH. They need QEMU.

use crate::support::*;

#[test]
#[ignore = "needs QEMU"]
fn one_scenario() {
    Bench::new().run("run kubelet-restart-subpath --provider vm").expect(0, &["1 passed"]);
}

#[test]
#[ignore = "needs QEMU"]
fn smoke() {
    assert!(!Bench::new().smoke("--provider vm").output.contains("untested"));
}

#[test]
#[ignore = "needs QEMU"]
fn reference_controller_and_graceful_shutdown() {
    Bench::new().run("run graceful-node-shutdown --controller reference --provider vm").expect(0, &["1 passed"]);
}

#[test]
#[ignore = "needs QEMU"]
fn defects() {
    Bench::new().run(&format!("selftest {HEADLINE_DEFECTS} --provider vm")).expect(0, &["5 passed"]);
}

#[test]
#[ignore = "needs QEMU"]
fn existing_checks_its_hosts_and_runs_smoke_by_ssh_and_power_commands() {
    let (bench, owner) = (Bench::new(), Bench::new());
    let kubeconfig = owner.cluster_up("--provider vm");
    let inventory: serde_json::Value =
        serde_json::from_slice(&std::fs::read(kubeconfig.with_file_name("nodes.json")).unwrap()).unwrap();
    let options = format!(
        "--provider existing --kubeconfig {} --context volquake --nodes nodes.json --disrupt-nodes kubernetes.io/os=linux --allow power-off \
         --slowness 4",
        kubeconfig.display()
    );
    let with = |change: &dyn Fn(&mut serde_json::Value)| {
        let mut inventory = inventory.clone();
        change(&mut inventory);
        bench.write("nodes.json", &inventory.to_string());
    };

    // The two guests' keys change places.
    let known = std::fs::read_to_string(inventory["ssh"]["known-hosts"].as_str().unwrap()).unwrap();
    let (hosts, keys): (Vec<_>, Vec<_>) = known.lines().filter_map(|line| line.split_once(' ')).unzip();
    bench.write("swapped", &format!("{} {}\n{} {}\n", hosts[0], keys[1], hosts[1], keys[0]));
    with(&|inventory| inventory["ssh"]["known-hosts"] = "swapped".into());
    bench.run(&format!("run {options}")).expect(2, &["the host key of root@127.0.0.1", "is not the one in"]);

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    with(&|inventory| inventory["nodes"]["node-2"]["address"] = closed.to_string().into());
    bench.run(&format!("run {options}")).expect(2, &["node node-2 is out of reach"]);

    // The second guest is also the bastion of both.
    with(&|inventory| {
        inventory["ssh"]["bastion"] = inventory["nodes"]["node-2"]["address"].clone();
        inventory["ssh"]["known-hosts"] = "inside".into();
        inventory["ssh"]["port"] = 2022.into();
        inventory["nodes"] = serde_json::json!({});
    });
    bench.write(
        "inside",
        &format!(
            "{known}{}",
            String::from_iter(keys.iter().map(|key| format!("[10.77.1.11]:2022,[10.77.1.12]:2022 {key}\n")))
        ),
    );
    bench.smoke(&options);
}
