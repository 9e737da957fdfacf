//! Keeping faults away from other people's pods and volumes, on a cluster that is not ours.

use anyhow::Result;
use k8s_openapi::api::{
    core::v1::{Namespace, PersistentVolume, Pod},
    storage::v1::CSIDriver,
};
use kube::{Api, ResourceExt, api::ListParams};
use volquake_cluster::{
    Cluster, Risk,
    install::{Manifests, RUN_LABEL},
    user_error,
};

use crate::{NOT_ENDED, calls::Lines};

fn guards(cluster: &Cluster, risk: Risk) -> bool {
    cluster.consent.as_ref().is_some_and(|consent| consent.nodes.is_some() && !consent.risks.contains(&risk))
}

async fn own_namespaces(cluster: &Cluster) -> Result<Vec<String>> {
    let ours = ListParams::default().labels(&format!("{RUN_LABEL}={}", cluster.tenant.id));
    Ok(Api::<Namespace>::all(cluster.client.clone())
        .list_metadata(&ours)
        .await?
        .iter()
        .map(ResourceExt::name_any)
        .collect())
}

fn some_of(names: &[String]) -> String {
    let more = if names.len() > 3 { format!(" and {} more", names.len() - 3) } else { String::new() };
    names[..names.len().min(3)].join(", ") + &more
}

/// Refuses a node that runs someone else's pods. Those of DaemonSets, static pods and the driver's own do not count.
pub(crate) async fn check_node(cluster: &Cluster, lines: &Lines, node: &str) -> Result<()> {
    if !guards(cluster, Risk::Workloads) {
        return Ok(());
    }
    let running = ListParams::default().fields(&format!("spec.nodeName={node},{NOT_ENDED}"));
    let (pods, ours, driver) = (
        Api::<Pod>::all(cluster.client.clone()).list_metadata(&running).await?,
        own_namespaces(cluster).await?,
        lines.current(),
    );
    let foreign: Vec<String> = (pods.iter())
        .filter(|pod| !pod.owner_references().iter().any(|owner| ["DaemonSet", "Node"].contains(&owner.kind.as_str())))
        .filter(|pod| {
            !ours.contains(&pod.namespace().unwrap_or_default())
                && driver.iter().all(|line| pod.uid().as_ref() != Some(&line.pod.uid))
        })
        .map(|pod| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any()))
        .collect();
    match foreign.is_empty() {
        true => Ok(()),
        false => Err(user_error!(
            "node {node} runs {}; move them, or accept their disruption with `--allow workloads`",
            some_of(&foreign)
        )),
    }
}

/// Why the driver's controller must be left alone, if it serves volumes that are not this run's.
pub(crate) async fn sharers(cluster: &Cluster, driver: &str) -> Result<Option<String>> {
    if !guards(cluster, Risk::SharedDriver) {
        return Ok(None);
    }
    let (volumes, ours) = (
        Api::<PersistentVolume>::all(cluster.client.clone()).list(&Default::default()).await?,
        own_namespaces(cluster).await?,
    );
    let foreign = volumes.iter().filter(|volume| {
        let spec = volume.spec.clone().unwrap_or_default();
        spec.csi.is_some_and(|csi| csi.driver == driver)
            && !spec.claim_ref.and_then(|claim| claim.namespace).is_some_and(|namespace| ours.contains(&namespace))
    });
    let names = Vec::from_iter(foreign.map(ResourceExt::name_any));
    Ok((!names.is_empty())
        .then(|| format!("the driver also serves PV {}; `--allow shared-driver` accepts that", some_of(&names))))
}

/// Installing must not take over what is already in the cluster.
pub(super) async fn refuse_to_replace(cluster: &Cluster, manifests: &Manifests) -> Result<()> {
    for object in
        manifests.of_kind("CSIDriver").chain(manifests.of_kind("Namespace")).filter(|_| cluster.consent.is_some())
    {
        let (client, name) = (cluster.client.clone(), object["metadata"]["name"].as_str().unwrap_or_default());
        let exists = match object["kind"] == "Namespace" {
            true => Api::<Namespace>::all(client).get_opt(name).await?.is_some(),
            false => Api::<CSIDriver>::all(client).get_opt(name).await?.is_some(),
        };
        if exists {
            return Err(user_error!(
                "the cluster already has the {} {name}; if a run that died left it, run `volquake cleanup`",
                object["kind"].as_str().unwrap_or_default()
            ));
        }
    }
    Ok(())
}
