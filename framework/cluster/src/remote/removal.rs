//! Removing a lab from a cluster that is not ours, from what the cluster itself holds.

use std::{collections::BTreeSet, fmt::Debug, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::TryFutureExt;
use k8s_openapi::api::{
    core::v1::{Namespace, Node as NodeObject, PersistentVolume, Secret},
    rbac::v1::{ClusterRole, ClusterRoleBinding},
    storage::v1::{CSIDriver, StorageClass, VolumeAttachment},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DynamicObject, ListParams, Patch},
};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::{
    Access, Options, Power, RemoteNode,
    journal::{HEARTBEAT, Journal},
    pod::{AgentPods, CREDENTIALS, Home},
    pod_agent::Credentials,
    reach::{Reach, agent_folder, connect},
    visit::{HOME_LABEL, namespace_of},
};
use crate::{
    Node, Undo,
    api::{delete_namespaces, ignore_missing, remove_all},
    install::RUN_LABEL,
    poll_until, salvage, snapshots,
};

const NAMESPACE_LIMIT: Duration = Duration::from_secs(120);

/// The ids of the labs that a cleanup found.
#[derive(Default)]
pub struct Removed {
    pub removed: Vec<String>,
    pub live: Vec<String>,
}

/// Undoes the faults of the lab `only`, or of every lab whose heartbeat has stopped, and removes its objects.
/// `kind_nodes` says that Docker switches the nodes' power.
pub async fn cleanup(
    kubeconfig: Option<&Path>,
    context: &str,
    options: &Options,
    only: Option<&str>,
    kind_nodes: bool,
) -> Result<Removed> {
    let client = connect(kubeconfig, context, None).await?;
    let homes = Api::<Namespace>::all(client.clone()).list(&ListParams::default().labels(HOME_LABEL)).await?;
    let mut found = Removed::default();
    for home in homes {
        let id = home.labels().get(RUN_LABEL).cloned().unwrap_or_default();
        match only {
            Some(only) if only != id => {}
            None if is_beating(&client, &id).await? => found.live.push(id),
            _ => {
                let power = kind_nodes.then(|| Arc::new(crate::kind::Docker) as Arc<dyn Power>);
                remove(&client, &id, &home, options, power)
                    .await
                    .with_context(|| format!("run {id} is not fully removed; `volquake cleanup` tries again"))?;
                found.removed.push(id);
            }
        }
    }
    Ok(found)
}

/// Clocks differ between machines, so this listens for the next beat instead of reading the time of the last.
async fn is_beating(client: &Client, id: &str) -> Result<bool> {
    let journal = Journal::new(client.clone(), &namespace_of(id), Vec::new());
    let first = journal.read().await?.heartbeat;
    let changed = || async {
        ensure!(journal.read().await?.heartbeat != first);
        Ok(())
    };
    Ok(poll_until("a heartbeat", 5 * HEARTBEAT, changed).await.is_ok())
}

/// The nodes, reached as the lab reached them.
async fn reach_nodes(
    client: &Client,
    id: &str,
    home: &Namespace,
    options: &Options,
    power: Option<Arc<dyn Power>>,
    more: &[&str],
) -> Result<Vec<Arc<RemoteNode>>> {
    let Some(secret) = Api::<Secret>::namespaced(client.clone(), &home.name_any()).get_opt(CREDENTIALS).await? else {
        return Ok(Vec::new());
    };
    let note = |key: &str| secret.annotations().get(key).cloned().unwrap_or_default();
    let mut options = options.clone();
    (options.inventory.kubelet.unit, options.inventory.kubelet.root) = (note("unit"), note("root").into());
    let credentials =
        Credentials(secret.data.iter().flatten().map(|(name, bytes)| (name.clone(), bytes.0.clone())).collect());
    let pods = AgentPods {
        home: Home { client: client.clone(), namespace: home.name_any(), image: note("image") },
        port: note("port").parse()?,
        kubelet_root: note("root").into(),
        connector: credentials.connector()?,
    };
    let by_pod = home.labels().get(HOME_LABEL).is_some_and(|access| access.parse() == Ok(Access::Pod));
    let journal = Arc::new(Journal::new(client.clone(), &home.name_any(), Vec::new()));
    let reach = Reach { id, options: &options, journal, pods: by_pod.then(|| Arc::new(pods)), power };
    let objects = Api::<NodeObject>::all(client.clone()).list(&Default::default()).await?.items;
    let names: BTreeSet<String> =
        objects.iter().map(ResourceExt::name_any).chain(more.iter().map(|name| name.to_string())).collect();
    Ok(names
        .iter()
        .filter_map(|name| reach.node(name, objects.iter().find(|node| node.name_any() == *name)).ok())
        .collect())
}

async fn remove(
    client: &Client,
    id: &str,
    home: &Namespace,
    options: &Options,
    power: Option<Arc<dyn Power>>,
) -> Result<()> {
    if home.metadata.deletion_timestamp.is_some() {
        return remove_namespaces(client, &format!("{RUN_LABEL}={id}")).await;
    }
    let pages = Journal::new(client.clone(), &home.name_any(), Vec::new()).read().await?;
    let nodes = reach_nodes(
        client,
        id,
        home,
        options,
        power,
        &Vec::from_iter(pages.faults.iter().filter_map(|undo| undo.node())),
    )
    .await?;
    let (journal, mut undone) = (Journal::new(client.clone(), &home.name_any(), nodes.clone()), Ok(()));
    for undo in &pages.faults {
        undone = undone.and(journal.undo(undo).await.with_context(|| format!("cannot do {undo:?}")));
    }
    undone?;

    // No later try could do more about this, so it does not hold the rest up.
    let settled = salvage::await_new_volumes(client, id).await;
    remove_tests(client, id, &pages.faults).await?;
    let ours = format!("{RUN_LABEL}={id}");
    // The driver that we installed goes after its volumes, and the backend and the agents after the driver.
    remove_namespaces(client, &format!("{ours},!{HOME_LABEL}")).await?;
    remove_all(Api::<CSIDriver>::all(client.clone()), &ours).await?;
    remove_all(Api::<ClusterRoleBinding>::all(client.clone()), &ours).await?;
    remove_all(Api::<ClusterRole>::all(client.clone()), &ours).await?;
    let folder = agent_folder(id);
    for node in nodes.iter().filter(|node| pages.visited.iter().any(|name| name == node.name())) {
        // A node is noted before it is first reached, which may never have happened.
        if let Err(error) = node.agent().run(&["rm", "-r", "--one-file-system", "--", &folder], "").await {
            tracing::warn!("{folder} may remain: {error:#}");
        }
    }
    remove_namespaces(client, &ours).await.and(settled)
}

async fn remove_namespaces(client: &Client, labels: &str) -> Result<()> {
    let gone = || async {
        delete_namespaces(client, labels).await.and_then(|left| {
            ensure!(left.is_empty(), "{} remain", left.join(", "));
            Ok(())
        })
    };
    poll_until("namespaces to go", NAMESPACE_LIMIT, gone).await
}

async fn remove_tests(client: &Client, id: &str, owed: &BTreeSet<Undo>) -> Result<()> {
    let ours = &format!("{RUN_LABEL}={id}");
    let tests = salvage::of_tests(id);
    if let Err(stuck) = salvage::delete_volumes(client, id, owed).and_then(|()| remove_namespaces(client, &tests)).await
    {
        // Only with a driver of our own, whose backend goes with it, can they be dropped without a leak.
        let own_driver = Api::<CSIDriver>::all(client.clone()).list(&ListParams::default().labels(ours)).await?;
        own_driver.items.first().ok_or(stuck)?;
        abandon(client, &salvage::volumes(client, id).await?).await?;
    }
    remove_all(Api::<DynamicObject>::all_with(client.clone(), &snapshots::resource("VolumeSnapshotClass")), ours)
        .await?;
    remove_all(Api::<StorageClass>::all(client.clone()), ours).await
}

async fn abandon(client: &Client, volumes: &[PersistentVolume]) -> Result<()> {
    async fn force<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned>(
        client: &Client,
        name: &str,
    ) -> Result<()> {
        let api = Api::<K>::all(client.clone());
        ignore_missing(api.delete(name, &Default::default()).await)?;
        ignore_missing(
            api.patch(name, &Default::default(), &Patch::Merge(json!({"metadata": {"finalizers": null}}))).await,
        )
    }
    let attachments = Api::<VolumeAttachment>::all(client.clone()).list(&Default::default()).await?;
    for name in volumes.iter().map(ResourceExt::name_any) {
        for attachment in attachments
            .iter()
            .filter(|attachment| attachment.spec.source.persistent_volume_name.as_ref() == Some(&name))
        {
            force::<VolumeAttachment>(client, &attachment.name_any()).await?;
        }
        force::<PersistentVolume>(client, &name).await?;
    }
    Ok(())
}
