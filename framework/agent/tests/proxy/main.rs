//! The proxy, between a real gRPC client and server.

mod stand;

use stand::*;
use volquake_agent::{
    Wire,
    proxy::{Command, Report},
};
use volquake_csi::{Client, Code};

/// Gives each command in turn for the next call, and returns what the proxy reported, as JSON.
async fn conduct(wire: &mut Wire, commands: &[Command]) -> String {
    let mut reports = vec![wire.receive::<Report>().await.unwrap()];
    let Report::Called { call, .. } = reports[0] else { panic!("{reports:?}") };
    for command in commands {
        wire.send(&(call, command)).await.unwrap();
        reports.push(wire.receive().await.unwrap());
    }
    serde_json::to_string(&reports).unwrap()
}

async fn create_through(
    stand: &Stand,
    wire: &mut Wire,
    name: &str,
    commands: &[Command],
) -> (Result<String, Code>, String) {
    let client = Client::new(&stand.socket);
    let (reply, reports) = tokio::join!(client.call(create(name)), conduct(wire, commands));
    (reply.map(|reply| reply.volume.unwrap().volume_id).map_err(|status| status.code()), reports)
}

const PASS: [Command; 2] = [Command::Attempt, Command::Deliver(0)];

#[tokio::test]
async fn secrets_and_unknown_fields_reach_the_driver_but_not_the_runner() {
    let (stand, mut wire) = Stand::new().await;
    let (reply, reports) = create_through(&stand, &mut wire, "pvc-1", &PASS).await;
    assert_eq!(reply.unwrap(), "0-1-new");
    assert!(reports.contains("pvc-1") && reports.contains("0-1-new") && !reports.contains("hunter2"), "{reports}");

    let (reply, reports) = create_through(&stand, &mut wire, "bad", &PASS).await;
    assert!(reply == Err(Code::OutOfRange) && reports.contains("too big"), "{reports}");
    let large = Echo { text: "x".repeat(1 << 20) };
    assert!(Client::new(&stand.socket).call(large.clone()).await.unwrap() == large);
}

#[tokio::test]
async fn a_call_can_be_failed_repeated_or_have_its_reply_dropped() {
    use Command::*;
    let (stand, mut wire) = Stand::new().await;
    let refuse = Refuse(volquake_history::Code::DeadlineExceeded);
    assert_eq!(
        create_through(&stand, &mut wire, "v", std::slice::from_ref(&refuse)).await.0,
        Err(Code::DeadlineExceeded)
    );
    assert_eq!(create_through(&stand, &mut wire, "v", &[Attempt, Attempt, Deliver(1)]).await.0.unwrap(), "1-1-new");
    assert_eq!(create_through(&stand, &mut wire, "v", &[Attempt, refuse]).await.0, Err(Code::DeadlineExceeded));
    assert_eq!(create_through(&stand, &mut wire, "v", &PASS).await.0.unwrap(), "3-1-new");
}

#[tokio::test]
async fn it_survives_a_restart_of_the_plugin_and_leaves_with_the_runner() {
    let (mut stand, mut wire) = Stand::new().await;
    create_through(&stand, &mut wire, "v", &PASS).await.0.unwrap();
    stand.plugin = plugin(&stand.socket);
    std::assert_matches!(wire.receive().await.unwrap(), Report::InPlace { late: false });
    assert_eq!(create_through(&stand, &mut wire, "v", &PASS).await.0.unwrap(), "0-1-new");

    drop(wire);
    let hidden = stand.socket.with_added_extension("volquake");
    let restored = async {
        while hidden.exists() {
            tokio::task::yield_now().await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(30), restored).await.unwrap();
    assert_eq!(Client::new(&stand.socket).call(create("v")).await.unwrap().volume.unwrap().volume_id, "1-1-new");
}
