//! Finding out which nodes can use one volume, by making one.
//!
//! `singleNodeVolume` cannot tell: vendors of network disks set it to mean "one node at a time".

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{Event, Node, NodeSelector, PersistentVolume, PersistentVolumeClaim};
use kube::{Api, ResourceExt, api::ListParams};
use volquake_cluster::{
    Cluster,
    install::{TEST_LABEL, apply},
    poll_until, user_error,
};
use volquake_scenario::{DriverDefinition, NewClaim};

use super::{Classes, readiness::Registered};
use crate::scene::objects;

/// After this many failures to provision, more waiting is not worth while.
const FAILURES: i32 = 4;

/// The nodes, and a sentence on why those.
pub(super) async fn discover(
    cluster: &Cluster,
    classes: &Classes,
    registered: &[Registered],
    definition: &DriverDefinition,
) -> Result<(Vec<String>, String)> {
    let client = &cluster.client;
    let mut candidates: Vec<&String> = registered.iter().map(|node| &node.name).collect();
    if let Some(only) = &definition.client_node {
        candidates.retain(|node| *node == only);
    }
    let home = *candidates.first().ok_or_else(|| user_error!("ClientNodeName is not a node that has the driver"))?;
    let namespace = objects::new_namespace_name();
    cluster.tenant.make_namespace(client, &namespace, "restricted", serde_json::json!({TEST_LABEL: namespace})).await?;
    let made = trial_volume(cluster, classes, &namespace, home, definition).await;
    let affinity =
        made.context("the driver cannot provision a volume")?.spec.and_then(|spec| spec.node_affinity?.required);

    objects::remove_namespace(client, &namespace).await?;

    let mut nodes = Vec::new();
    for name in &candidates {
        let node = Api::<Node>::all(client.clone()).get(name).await?;
        if *name == home || affinity.as_ref().is_none_or(|affinity| admits(affinity, node.labels())) {
            nodes.push(name.to_string());
        }
    }
    let reason = match (nodes.len(), candidates.len()) {
        (1, 1) => format!("only {home} has the driver"),
        (1, _) => format!("the topology of a volume made for {home} admits no other node"),
        _ if definition.declares("singleNodeVolume") => {
            format!(
                "the definition says singleNodeVolume, but a volume's topology admits {}, so cross-node scenarios run",
                nodes.join(", ")
            )
        }
        _ => format!("a volume's topology admits {}", nodes.join(", ")),
    };
    Ok((nodes, reason))
}

/// Returns the PV as it was, after the volume is gone again.
async fn trial_volume(
    Cluster { client, slowness, .. }: &Cluster,
    classes: &Classes,
    namespace: &str,
    node: &str,
    definition: &DriverDefinition,
) -> Result<PersistentVolume> {
    let spec = NewClaim { name: "trial".into(), ..NewClaim::default() };
    let class = classes.storage_class(namespace, spec.policy, None);
    apply(client, &class, "").await?;
    let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), namespace);
    claims
        .create(
            &Default::default(),
            &objects::claim(&spec, objects::size(&spec, definition), &class, node, definition)?,
        )
        .await?;

    let (events, volumes) =
        (Api::<Event>::namespaced(client.clone(), namespace), Api::<PersistentVolume>::all(client.clone()));
    let bound = || async {
        if let Some(name) = claims.get(&spec.name).await?.spec.and_then(|spec| spec.volume_name) {
            return Ok(Ok(volumes.get(&name).await?));
        }
        match events.list(&ListParams::default().fields("type=Warning")).await?.items.pop() {
            Some(event) if event.count >= Some(FAILURES) => Ok(Err(anyhow::anyhow!(event.message.unwrap_or_default()))),
            event => bail!(
                "{}",
                event.and_then(|event| event.message).unwrap_or_else(|| "no provisioner has answered".into())
            ),
        }
    };
    let volume = poll_until("a trial claim to bind", definition.timeouts.claim_provision * *slowness, bound).await??;
    claims.delete(&spec.name, &Default::default()).await?;
    let gone = || async {
        anyhow::ensure!(volumes.get_opt(&volume.name_any()).await?.is_none(), "its PV remains");
        Ok(())
    };
    poll_until("the trial volume to be deleted", definition.timeouts.pv_delete * *slowness, gone).await?;
    Ok(volume)
}

/// A provisioner writes topology with the operator `In`, and no other.
fn admits(affinity: &NodeSelector, labels: &BTreeMap<String, String>) -> bool {
    affinity.node_selector_terms.iter().any(|term| {
        let mut requirements = term.match_expressions.iter().flatten();
        requirements.all(|need| {
            need.operator == "In"
                && labels
                    .get(&need.key)
                    .is_some_and(|value| need.values.iter().flatten().any(|allowed| allowed == value))
        })
    })
}
