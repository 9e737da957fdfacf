//! The driver's link to Kubernetes, in place of the upstream sidecars.
//!
//! Each reconciler puts a finalizer on its object before it calls the plugin, so a crash at any point leaks nothing.

mod attacher;
mod provisioner;
mod reclaimer;
mod resizer;
mod snapshotter;

use std::{convert::Infallible, fmt::Debug, hash::Hash, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use futures::StreamExt;
use k8s_openapi::{
    api::{
        core::v1::{PersistentVolume, PersistentVolumeClaim},
        storage::v1::VolumeAttachment,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::Patch,
    runtime::{Controller, controller::Action, events::Recorder, reflector::ObjectRef, utils::Backoff},
};
use serde::de::DeserializeOwned;
use serde_json::json;
use volquake_csi::{Empty, Kind, MountVolume, VolumeCapability, access_mode};

const RETRY: Duration = Duration::from_millis(500);

/// The library's own pause before it watches again grows to a minute, and shrinks only once an object changes.
struct Redial;

impl Iterator for Redial {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        Some(RETRY)
    }
}

impl Backoff for Redial {
    fn reset(&mut self) {}
}

struct Sidecar {
    client: Client,
    plugin: volquake_csi::Client,
    events: Recorder,
}

pub(crate) async fn run(socket: PathBuf) -> Result<()> {
    let (client, plugin) = (Client::try_default().await?, volquake_csi::Client::new(&socket));

    while plugin.call(volquake_csi::identity::Probe {}).await.is_err() || client.apiserver_version().await.is_err() {
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let events = Recorder::new(client.clone(), crate::DRIVER_NAME.into());
    let sidecar = Arc::new(Sidecar { client: client.clone(), plugin, events });
    reclaimer::at_start(&sidecar).await?;

    let all = Default::default;
    let claims = Controller::new(Api::<PersistentVolumeClaim>::all(client.clone()), all());
    let attachments = Controller::new(Api::<VolumeAttachment>::all(client.clone()), all());
    let volumes = Controller::new(Api::<PersistentVolume>::all(client.clone()), all()).watches(
        Api::<VolumeAttachment>::all(client.clone()),
        all(),
        |attachment| attachment.spec.source.persistent_volume_name.as_deref().map(ObjectRef::new),
    );
    let content = snapshotter::resource("VolumeSnapshotContent");
    let contents = Controller::new_with(Api::all_with(client, &content), all(), content);
    tokio::join!(
        drive(claims, &sidecar, |claim, sidecar| async move {
            provisioner::reconcile(&claim, &sidecar).await?;
            resizer::reconcile(&claim, &sidecar).await
        }),
        drive(volumes, &sidecar, |volume, sidecar| async move { reclaimer::reconcile(&volume, &sidecar).await }),
        drive(
            attachments,
            &sidecar,
            |attachment, sidecar| async move { attacher::reconcile(&attachment, &sidecar).await }
        ),
        drive(contents, &sidecar, |content, sidecar| async move { snapshotter::reconcile(&content, &sidecar).await }),
    );
    Ok(())
}

/// Reconciles each object when it changes, and again after a failure.
async fn drive<K, F>(controller: Controller<K>, sidecar: &Arc<Sidecar>, reconcile: fn(Arc<K>, Arc<Sidecar>) -> F)
where
    K: Resource<DynamicType: Eq + Hash + Clone + Debug + Unpin>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static,
    F: Future<Output = Result<()>> + Send + 'static,
{
    let step = move |object: Arc<K>, sidecar| async move {
        let name = object.name_any();
        Ok::<_, Infallible>(match reconcile(object, sidecar).await {
            Ok(()) => Action::await_change(),
            Err(error) => {
                tracing::warn!("{name}: {error:#}");
                Action::requeue(RETRY)
            }
        })
    };
    controller
        .trigger_backoff(Redial)
        .run(step, |_, _, _| Action::requeue(RETRY), sidecar.clone())
        .for_each(|_| async {})
        .await;
}

fn has_finalizer(object: &impl ResourceExt, finalizer: &str) -> bool {
    object.finalizers().iter().any(|present| present == finalizer)
}

fn is_deleted(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// The patch names the object's version, so it fails if the object has changed or was replaced.
async fn set_finalizer<K>(api: &Api<K>, object: &K, finalizer: &str, present: bool) -> Result<()>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    if has_finalizer(object, finalizer) != present {
        let others = object.finalizers().iter().map(String::as_str).filter(|other| *other != finalizer);
        let finalizers: Vec<&str> = others.chain(present.then_some(finalizer)).collect();
        let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
        api.patch(&object.name_any(), &Default::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}

fn storage(resources: Option<&std::collections::BTreeMap<String, Quantity>>) -> Result<i64> {
    let quantity = resources.and_then(|resources| resources.get("storage")).context("it has no size")?;
    Ok(parse_size::parse_size(&quantity.0)?.try_into()?)
}

fn capability(
    access_modes: &Option<Vec<String>>,
    volume_mode: &Option<String>,
    fs_type: Option<&String>,
) -> VolumeCapability {
    let has = |mode: &str| access_modes.iter().flatten().any(|listed| listed == mode);
    let value = match () {
        () if has("ReadWriteMany") => access_mode::MULTI_NODE_MULTI_WRITER,
        () if has("ReadOnlyMany") => access_mode::MULTI_NODE_READER_ONLY,
        () if has("ReadWriteOncePod") => access_mode::SINGLE_NODE_SINGLE_WRITER,
        () => access_mode::SINGLE_NODE_MULTI_WRITER,
    };
    let block = volume_mode.as_deref() == Some("Block");
    let mount = MountVolume { fs_type: fs_type.cloned().unwrap_or_default(), mount_flags: Vec::new() };
    VolumeCapability {
        block: block.then_some(Empty {}),
        mount: (!block).then_some(mount),
        access_mode: Some(Kind { value }),
    }
}

impl Sidecar {
    fn volumes(&self) -> Api<PersistentVolume> {
        Api::all(self.client.clone())
    }

    fn claims(&self, claim: &PersistentVolumeClaim) -> Api<PersistentVolumeClaim> {
        Api::namespaced(self.client.clone(), &claim.namespace().unwrap_or_default())
    }
}

/// The PV's handle, if it is one of this driver's.
fn handle(volume: &PersistentVolume) -> Option<&str> {
    volume
        .spec
        .as_ref()?
        .csi
        .as_ref()
        .filter(|csi| csi.driver == crate::DRIVER_NAME)
        .map(|csi| csi.volume_handle.as_str())
}
