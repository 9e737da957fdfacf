//! The Node service. Its state is the kernel's: the loop devices and the mount table.

use std::path::{Path, PathBuf};

use fs_err as fs;
use volquake_csi::{node::*, *};

use super::{Plugin, Use, controller, filesystem, internal, mounts, require};
use crate::{
    Defect,
    device::{self, Device},
    store::{self, Attachment, Request},
};

pub(super) fn routes(router: Router<Plugin>) -> Router<Plugin> {
    router
        .route(|_, _: NodeGetCapabilities| {
            Ok(Capabilities::of(&[STAGE_UNSTAGE_VOLUME, EXPAND_VOLUME, SINGLE_NODE_MULTI_WRITER]))
        })
        .route(|plugin, _: NodeGetInfo| Ok(NodeInfo { node_id: plugin.node() }))
        .route(stage)
        .route(unstage)
        .route(publish)
        .route(unpublish)
        .route(expand)
}

impl Plugin {
    fn node(&self) -> String {
        self.options.node.clone().unwrap_or_default()
    }

    fn device(&self, test: impl Fn(&Device) -> bool) -> Result<Option<Device>, Status> {
        Ok(device::list(&self.node()).map_err(internal)?.into_iter().find(test))
    }

    /// The node's right to the volume, and the name for its device.
    fn attachment(&self, request: &NodeStageVolume, shared: bool) -> Result<(Attachment, String), Status> {
        let (volume, node) = (request.volume_id.clone(), self.node());
        if !self.options.attach {
            let generation: u64 =
                self.store.call(Request::Lease { volume: volume.clone(), node: node.clone(), shared })?;
            return Ok((Attachment { volume, node, generation }, generation.to_string()));
        }
        let generation =
            request.publish_context.get(controller::GENERATION).and_then(|generation| generation.parse().ok());
        let given = generation.zip(request.publish_context.get(controller::DEVICE));
        let (generation, name) =
            given.ok_or_else(|| Status::invalid_argument("publish_context is not from ControllerPublishVolume"))?;
        Ok((Attachment { volume, node, generation }, name.clone()))
    }

    /// Where [`Defect::PublishUnstaged`] notes that a volume is staged.
    fn stage_note(&self, volume: &str) -> PathBuf {
        self.socket().with_file_name(format!("{volume}.staged"))
    }
}

fn stage(plugin: &Plugin, request: NodeStageVolume) -> Result<Empty, Status> {
    let (id, staging) = (&request.volume_id, Path::new(&request.staging_target_path));
    require(&[("volume_id", id), ("staging_target_path", &request.staging_target_path)])?;
    let usage = Use::of(request.volume_capability.as_ref())?;
    let _lock = plugin.locks.take(id)?;
    if Defect::PublishUnstaged.is_on() && plugin.stage_note(id).exists() {
        return Ok(Empty {});
    }
    if Defect::RejectRepeatStage.is_on() && mounts::is_mounted(staging).map_err(internal)? {
        return Err(Status::already_exists("the staging path is already mounted"));
    }

    let (attachment, name) = plugin.attachment(&request, usage.is_shared())?;
    let volume: store::Volume = plugin.store.call(Request::Open(attachment.clone())).inspect_err(|error| {
        while Defect::HangHoldsLock.is_on() && matches!(error, store::Error::Unreachable(_)) {
            std::thread::park();
        }
    })?;
    // A device from an earlier attachment is fenced for good, and one whose server has died is of no use.
    if let Some(fenced) =
        plugin.device(|device| device.volume == *id && (device.name != name || !device.is_served()))?
    {
        mounts::unmount(staging).and_then(|()| fenced.disconnect()).map_err(internal)?;
    }
    let device = match plugin.device(|device| device.name == name)? {
        Some(device) => device,
        None => device::connect(&plugin.store, &attachment, &name).map_err(internal)?,
    };
    if let Some(mount) = usage.mount.filter(|_| !mounts::is_mounted(staging).unwrap_or(false)) {
        let wanted = if mount.fs_type.is_empty() { &plugin.options.default_fs } else { &mount.fs_type };
        let set_formatting =
            |on| Ok(plugin.store.call(Request::SetFormatting { attachment: attachment.clone(), on })?);
        let mounted = filesystem::prepare(&device.path, wanted, volume.formatting, set_formatting)
            .and_then(|kind| filesystem::mount(&device.path, staging, kind, &mount.mount_flags));
        if let Err(error) = mounted {
            // The kubelet sends no unstage after a stage that failed for certain.
            let _ = mounts::unmount(staging).and_then(|()| device.disconnect());
            return Err(internal(error));
        }
    }

    if Defect::PublishUnstaged.is_on() {
        fs::File::create(plugin.stage_note(id)).and_then(|note| note.sync_all()).map_err(internal)?;
    }
    if Defect::ForgetOnRestart.is_on() || Defect::UnpublishUnstages.is_on() {
        plugin.memory.lock().insert(id.clone(), request.staging_target_path.clone());
    }
    Ok(Empty {})
}

fn unstage(plugin: &Plugin, request: NodeUnstageVolume) -> Result<Empty, Status> {
    let id = &request.volume_id;
    require(&[("volume_id", id), ("staging_target_path", &request.staging_target_path)])?;
    let _lock = plugin.locks.take(id)?;
    if Defect::ForgetOnRestart.is_on() && plugin.memory.lock().remove(id).is_none() {
        return Ok(Empty {});
    }
    if Defect::PublishUnstaged.is_on() {
        let _ = fs::remove_file(plugin.stage_note(id));
    }
    mounts::unmount(Path::new(&request.staging_target_path)).map_err(internal)?;
    if let Some(device) = plugin.device(|device| device.volume == *id)? {
        device.disconnect().map_err(internal)?;
    }
    if !plugin.options.attach {
        match plugin.store.call(Request::EndLease { volume: id.clone(), node: plugin.node() }) {
            Ok(()) | Err(store::Error::NotFound(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Empty {})
}

fn publish(plugin: &Plugin, request: NodePublishVolume) -> Result<Empty, Status> {
    let (id, staging, target) =
        (&request.volume_id, Path::new(&request.staging_target_path), Path::new(&request.target_path));
    require(&[("volume_id", id), ("target_path", &request.target_path)])?;
    let usage = Use::of(request.volume_capability.as_ref())?;
    let _lock = (!Defect::RemoveAllOnUnpublish.is_on()).then(|| plugin.locks.take(id)).transpose()?;
    if mounts::is_mounted(target).map_err(internal)? {
        return Ok(Empty {});
    }
    if Defect::RemoveAllOnUnpublish.is_on() {
        // A slow mount, with no lock around it, lets a second call in after the check.
        std::thread::sleep(std::time::Duration::from_millis(200));
    }

    let source = match usage.mount {
        Some(_) => (Defect::PublishUnstaged.is_on() || mounts::is_mounted(staging).map_err(internal)?)
            .then(|| staging.to_owned()),
        None => plugin.device(|device| device.volume == *id)?.map(|device| device.path),
    };
    let source = source.ok_or_else(|| Status::failed_precondition("the volume is not staged"))?;
    if usage.mode == access_mode::SINGLE_NODE_SINGLE_WRITER {
        let taken = match Defect::SingleWriterNeverReleased.is_on() {
            true => {
                *plugin.memory.lock().entry(id.clone()).or_insert_with(|| request.target_path.clone())
                    != request.target_path
            }
            false => mounts::is_bound_elsewhere(&source).map_err(internal)?,
        };
        if taken {
            return Err(Status::failed_precondition(
                "the volume has a single writer, and is published at another path",
            ));
        }
    }
    mounts::bind(&source, target, request.readonly).map_err(internal)?;
    Ok(Empty {})
}

fn unpublish(plugin: &Plugin, request: NodeUnpublishVolume) -> Result<Empty, Status> {
    let target = Path::new(&request.target_path);
    require(&[("volume_id", &request.volume_id), ("target_path", &request.target_path)])?;
    let _lock = plugin.locks.take(&request.volume_id)?;
    if Defect::RemoveAllOnUnpublish.is_on() {
        let _ = rustix::mount::unmount(target, rustix::mount::UnmountFlags::empty());
        let _ = fs::remove_dir_all(target);
    }
    mounts::unmount(target).and_then(|()| mounts::remove_mount_point(target)).map_err(internal)?;
    if Defect::UnpublishUnstages.is_on()
        && let Some(staging) = plugin.memory.lock().get(&request.volume_id)
    {
        mounts::unmount(Path::new(staging)).map_err(internal)?;
    }
    Ok(Empty {})
}

fn expand(plugin: &Plugin, request: NodeExpandVolume) -> Result<NodeExpanded, Status> {
    require(&[("volume_id", &request.volume_id), ("volume_path", &request.volume_path)])?;
    let _lock = plugin.locks.take(&request.volume_id)?;
    let device = plugin
        .device(|device| device.volume == request.volume_id)?
        .ok_or_else(|| Status::not_found("the volume is not staged"))?;
    let bytes = device.refresh_size().map_err(internal)?;
    if let Some((kind, path)) = mounts::of_device(&device.path).map_err(internal)? {
        filesystem::grow(&device.path, &path, &kind).map_err(internal)?;
    }
    Ok(NodeExpanded { capacity_bytes: bytes as i64 })
}
