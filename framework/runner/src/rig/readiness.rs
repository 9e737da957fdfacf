//! Waiting for the driver, and saying early why it will never come.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use k8s_openapi::api::{
    core::v1::{Event, Pod},
    storage::v1::CSINode,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, LogParams},
};
use volquake_cluster::{Cluster, install::Manifests, user_error};

use crate::calls::Lines;

const LOOK_AGAIN: Duration = Duration::from_millis(100);
/// How long a driver may stay in a state that seldom mends itself: a repeated warning, or pods that are all ready
/// while no node has the driver.
const HOPELESS: Duration = Duration::from_secs(30);
/// Sidecars often crash once or twice while their plugin starts.
const CRASHES: i32 = 3;

pub(super) struct Registered {
    pub name: String,
    /// The driver's own id for the node.
    pub id: String,
}

/// Returns the nodes that have the driver, in the cluster's order.
pub(super) async fn wait(
    cluster: &Cluster,
    manifests: &Manifests,
    lines: &Lines,
    driver: &str,
    limit: Duration,
) -> Result<Vec<Registered>> {
    let (client, started) = (&cluster.client, Instant::now());
    let namespaces: BTreeSet<&str> = workloads(manifests).map(|workload| manifests.namespace_of(workload)).collect();
    let mut all_ready: Option<Instant> = None;
    loop {
        for namespace in &namespaces {
            refuse_broken_pods(client, namespace).await?;
        }
        let pending = match unready_workload(client, manifests).await? {
            Some(workload) => {
                all_ready = None;
                if started.elapsed() > limit.min(HOPELESS) * cluster.slowness
                    && let Some(warning) = repeated_warning(client, manifests).await?
                {
                    bail!("the driver is not ready: {workload}: {warning}");
                }
                workload
            }
            None => match registrations(cluster, lines, driver).await? {
                Ok(nodes) => return Ok(nodes),
                Err(problem) if all_ready.get_or_insert_with(Instant::now).elapsed() > HOPELESS * cluster.slowness => {
                    bail!("the driver is not ready: {problem}")
                }
                Err(problem) => problem,
            },
        };
        if started.elapsed() > limit * cluster.slowness {
            bail!("the driver is not ready after {limit:?}: {pending}");
        }
        tokio::time::sleep(LOOK_AGAIN).await;
    }
}

fn workloads(manifests: &Manifests) -> impl Iterator<Item = &serde_json::Value> {
    ["DaemonSet", "Deployment", "StatefulSet"].into_iter().flat_map(|kind| manifests.of_kind(kind))
}

async fn unready_workload(client: &Client, manifests: &Manifests) -> Result<Option<String>> {
    for workload in workloads(manifests) {
        let (kind, name) =
            (workload["kind"].as_str().unwrap_or_default(), workload["metadata"]["name"].as_str().unwrap_or_default());
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("apps", "v1", kind));
        let live = Api::<DynamicObject>::namespaced_with(client.clone(), manifests.namespace_of(workload), &resource)
            .get(name)
            .await?;
        let count =
            |pointers: [&str; 2]| pointers.iter().find_map(|pointer| live.data.pointer(pointer)?.as_i64()).unwrap_or(0);
        let (wanted, ready) = (
            count(["/spec/replicas", "/status/desiredNumberScheduled"]),
            count(["/status/readyReplicas", "/status/numberReady"]),
        );
        if live.data["status"]["observedGeneration"].is_null() || ready < wanted {
            return Ok(Some(format!("{kind} {name} has {ready} of {wanted} pods ready")));
        }
    }
    Ok(None)
}

async fn refuse_broken_pods(client: &Client, namespace: &str) -> Result<()> {
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    for pod in pods.list(&Default::default()).await? {
        let (name, status) = (pod.name_any(), pod.status.unwrap_or_default());
        for container in [status.init_container_statuses, status.container_statuses].into_iter().flatten().flatten() {
            let waiting = container.state.and_then(|state| state.waiting).unwrap_or_default();
            let (place, message) =
                (format!("container {} of pod {name}", container.name), waiting.message.unwrap_or_default());
            match waiting.reason.as_deref() {
                Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName") => {
                    return Err(user_error!(
                        "{place} needs the image {}, which the nodes lack and cannot pull. Pass its archive with --image, \
                         or open the way to its registry with --allow-network ({message})",
                        container.image
                    ));
                }
                Some("CreateContainerConfigError")
                    if message.contains("not found") || message.contains("couldn't find") =>
                {
                    return Err(user_error!("{place} cannot start: {message}"));
                }
                _ if container.restart_count >= CRASHES && !container.ready => {
                    let options =
                        LogParams { container: Some(container.name), tail_lines: Some(5), ..Default::default() };
                    let log = pods.logs(&name, &options).await.unwrap_or_default();
                    let exit = container.last_state.and_then(|state| state.terminated).unwrap_or_default();
                    bail!(
                        "the driver is not ready: {place} keeps ending, last with code {}: {}{}",
                        exit.exit_code,
                        exit.message.unwrap_or_default(),
                        log.trim()
                    );
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// About one of the driver's workloads, or an object that is named after it as its pods are.
async fn repeated_warning(client: &Client, manifests: &Manifests) -> Result<Option<String>> {
    for workload in workloads(manifests) {
        let (namespace, name) =
            (manifests.namespace_of(workload), workload["metadata"]["name"].as_str().unwrap_or_default());
        let fields = |selector| ListParams::default().fields(selector);
        let mut events = Api::<Event>::namespaced(client.clone(), namespace).list(&fields("type=Warning")).await?.items;
        events.retain(|event| event.involved_object.name.as_ref().is_some_and(|object| object.starts_with(name)));
        let unplaced =
            Api::<Pod>::namespaced(client.clone(), namespace).list_metadata(&fields("spec.nodeName=")).await?;
        // The scheduler says it once, and a failing probe may only mean a slow start.
        let lasting = |event: &Event| match event.reason.as_deref() {
            Some("FailedScheduling") => unplaced.iter().any(|pod| pod.uid() == event.involved_object.uid),
            Some("Unhealthy") => false,
            _ => event.count >= Some(5),
        };
        if let Some(event) = events.into_iter().find(lasting) {
            return Ok(Some(format!(
                "{}: {}",
                event.involved_object.name.unwrap_or_default(),
                event.message.unwrap_or_default()
            )));
        }
    }
    Ok(None)
}

async fn registrations(cluster: &Cluster, lines: &Lines, driver: &str) -> Result<Result<Vec<Registered>, String>> {
    let all = Api::<CSINode>::all(cluster.client.clone()).list(&Default::default()).await?.items;
    let drivers_on = |node: &str| {
        all.iter()
            .filter(|listed| listed.name_any() == node)
            .flat_map(|listed| &listed.spec.drivers)
            .collect::<Vec<_>>()
    };
    let registered = |node: &str| {
        drivers_on(node).into_iter().find(|listed| listed.name == driver).map(|listed| listed.node_id.clone())
    };
    let nodes: Vec<Registered> = cluster
        .nodes
        .iter()
        .filter_map(|node| Some(Registered { id: registered(node.name())?, name: node.name().into() }))
        .collect();
    if nodes.is_empty() {
        let others: BTreeSet<&String> =
            all.iter().flat_map(|node| &node.spec.drivers).map(|driver| &driver.name).collect();
        return Ok(Err(format!(
            "no node has registered a driver named {driver}, the class's provisioner; the nodes have {others:?}"
        )));
    }
    if let Some(line) = lines.current().into_iter().find(|line| !line.is_in_place()) {
        return Ok(Err(format!("pod {} has no socket at {}", line.pod.name, line.socket.display())));
    }
    let late = lines.current().into_iter().find(|line| line.pod.in_daemon_set && registered(&line.node).is_none());
    Ok(late.map_or(Ok(nodes), |line| Err(format!("{} has not registered {driver}", line.node))))
}
