//! The Controller service. The store makes each request atomic, so nothing here needs a lock.

use volquake_csi::{controller::*, *};

use super::{Plugin, Use, require};
use crate::{
    Defect,
    store::{self, Request, Source},
};

/// Keys of the publish context.
pub(super) const GENERATION: &str = "generation";
pub(super) const DEVICE: &str = "device";

const DEFAULT_BYTES: i64 = 1 << 30;
const BLOCK: u64 = 4096;

pub(super) fn routes(router: Router<Plugin>) -> Router<Plugin> {
    router
        .route(capabilities)
        .route(create)
        .route(delete)
        .route(publish)
        .route(unpublish)
        .route(validate)
        .route(list)
        .route(expand)
        .route(create_snapshot)
        .route(delete_snapshot)
        .route(list_snapshots)
}

fn capabilities(plugin: &Plugin, _: ControllerGetCapabilities) -> Result<Capabilities, Status> {
    let mut all = vec![
        CREATE_DELETE_VOLUME,
        LIST_VOLUMES,
        CREATE_DELETE_SNAPSHOT,
        LIST_SNAPSHOTS,
        CLONE_VOLUME,
        EXPAND_VOLUME,
        SINGLE_NODE_MULTI_WRITER,
    ];
    all.extend(plugin.options.attach.then_some(PUBLISH_UNPUBLISH_VOLUME));
    Ok(Capabilities::of(&all))
}

/// The smallest whole number of blocks in the range.
fn size(range: Option<CapacityRange>) -> Result<u64, Status> {
    let CapacityRange { required_bytes, limit_bytes } = range.unwrap_or_default();
    let limit = if limit_bytes == 0 { i64::MAX } else { limit_bytes };
    let wanted = if required_bytes == 0 { DEFAULT_BYTES.min(limit) } else { required_bytes };
    let bytes = u64::try_from(wanted).ok().map(|wanted| wanted.next_multiple_of(BLOCK));
    bytes
        .filter(|bytes| i64::try_from(*bytes).is_ok_and(|bytes| bytes <= limit))
        .ok_or_else(|| Status::out_of_range("no size fits the range"))
}

fn describe(volume: store::Volume) -> OneVolume {
    let content_source = volume.source.map(|source| match source {
        Source::Volume(id) => ContentSource { volume: Some(Id { id }), snapshot: None },
        Source::Snapshot(id) => ContentSource { volume: None, snapshot: Some(Id { id }) },
    });
    OneVolume {
        volume: Some(Volume {
            capacity_bytes: volume.bytes as i64,
            volume_id: volume.id,
            volume_context: Map::new(),
            content_source,
        }),
    }
}

fn create(plugin: &Plugin, request: CreateVolume) -> Result<OneVolume, Status> {
    require(&[("name", &request.name)])?;
    Use::of(request.volume_capabilities.first())?;
    request.volume_capabilities.iter().try_for_each(|capability| Use::of(Some(capability)).map(drop))?;
    let ContentSource { snapshot, volume } = request.content_source.unwrap_or_default();
    let source =
        snapshot.map(|snapshot| Source::Snapshot(snapshot.id)).or(volume.map(|volume| Source::Volume(volume.id)));
    let mut name = request.name;
    if Defect::DuplicateOnRetry.is_on() {
        // The name is the store's only way to know a retry.
        name += &format!("-{:08x}", rand::random::<u32>());
    }
    let bytes = size(request.capacity_range)?;
    Ok(describe(plugin.store.call(Request::Create { name, bytes, source, leased: !plugin.options.attach })?))
}

fn delete(plugin: &Plugin, request: DeleteVolume) -> Result<Empty, Status> {
    require(&[("volume_id", &request.volume_id)])?;
    plugin.store.call::<()>(Request::Delete(request.volume_id))?;
    Ok(Empty {})
}

fn publish(plugin: &Plugin, request: ControllerPublishVolume) -> Result<Published, Status> {
    let (volume, node) = (request.volume_id, request.node_id);
    require(&[("volume_id", &volume), ("node_id", &node)])?;
    let shared = Use::of(request.volume_capability.as_ref())?.is_shared();
    let reported = || -> Result<Vec<(String, u64)>, Status> {
        let status: Vec<store::Volume> = plugin.store.call(Request::Status)?;
        Ok(status.into_iter().filter_map(|volume| Some((volume.id, *volume.attachments.get(&node)?))).collect())
    };
    let mut generation = None;
    if Defect::TrustStaleStatus.is_on() {
        generation =
            reported()?.into_iter().find(|(attached, _)| *attached == volume).map(|(_, generation)| generation);
    }
    let generation: u64 = match generation {
        Some(generation) => generation,
        None => plugin.store.call(Request::Attach { volume: volume.clone(), node: node.clone(), shared })?,
    };
    // A generation is never used twice, so it can name the device.
    let device =
        if Defect::ReuseDeviceName.is_on() { format!("disk{}", reported()?.len()) } else { generation.to_string() };
    Ok(Published { publish_context: [(GENERATION.into(), generation.to_string()), (DEVICE.into(), device)].into() })
}

fn unpublish(plugin: &Plugin, request: ControllerUnpublishVolume) -> Result<Empty, Status> {
    require(&[("volume_id", &request.volume_id)])?;
    let node = Some(request.node_id).filter(|node| !node.is_empty());
    plugin.store.call::<()>(Request::Detach { volume: request.volume_id, node })?;
    Ok(Empty {})
}

fn validate(plugin: &Plugin, request: ValidateVolumeCapabilities) -> Result<Validation, Status> {
    require(&[("volume_id", &request.volume_id)])?;
    let volume_capabilities = request.volume_capabilities;
    if volume_capabilities.is_empty() {
        return Err(Status::invalid_argument("volume_capabilities is missing"));
    }
    plugin.store.call::<store::Volume>(Request::Get(request.volume_id))?;
    Ok(match volume_capabilities.iter().find_map(|capability| Use::of(Some(capability)).err()) {
        Some(refusal) => Validation { confirmed: None, message: refusal.message().into() },
        None => Validation { confirmed: Some(Confirmed { volume_capabilities }), message: String::new() },
    })
}

/// One page of a list, and the token of the next. A token is a position.
fn page<T>(mut items: Vec<T>, token: &str, max_entries: i32) -> Result<(Vec<T>, String), Status> {
    let start = if token.is_empty() { Some(0) } else { token.parse().ok().filter(|start| *start <= items.len()) };
    let start = start.ok_or_else(|| Status::aborted("starting_token is not valid"))?;
    let end = usize::try_from(max_entries)
        .ok()
        .filter(|max| *max > 0)
        .map_or(items.len(), |max| items.len().min(start + max));
    let next = if end < items.len() { end.to_string() } else { String::new() };
    Ok((items.drain(start..end).collect(), next))
}

fn list(plugin: &Plugin, request: ListVolumes) -> Result<VolumePage, Status> {
    let (volumes, next_token) = page(plugin.store.call(Request::List)?, &request.starting_token, request.max_entries)?;
    Ok(VolumePage { entries: volumes.into_iter().map(describe).collect(), next_token })
}

fn expand(plugin: &Plugin, request: ControllerExpandVolume) -> Result<Expanded, Status> {
    require(&[("volume_id", &request.volume_id)])?;
    let range = request.capacity_range.ok_or_else(|| Status::invalid_argument("capacity_range is missing"))?;
    let volume: store::Volume =
        plugin.store.call(Request::Resize { volume: request.volume_id, bytes: size(Some(range))? })?;
    Ok(Expanded { capacity_bytes: volume.bytes as i64, node_expansion_required: true })
}

fn describe_snapshot(snapshot: store::Snapshot) -> OneSnapshot {
    let creation_time = Some(Timestamp { seconds: snapshot.unix_time as i64 });
    let (size_bytes, snapshot_id, source_volume_id) = (snapshot.bytes as i64, snapshot.id, snapshot.volume);
    OneSnapshot {
        snapshot: Some(Snapshot { size_bytes, snapshot_id, source_volume_id, creation_time, ready_to_use: true }),
    }
}

fn create_snapshot(plugin: &Plugin, request: CreateSnapshot) -> Result<OneSnapshot, Status> {
    require(&[("name", &request.name), ("source_volume_id", &request.source_volume_id)])?;
    Ok(describe_snapshot(
        plugin.store.call(Request::Snapshot { name: request.name, volume: request.source_volume_id })?,
    ))
}

fn delete_snapshot(plugin: &Plugin, request: DeleteSnapshot) -> Result<Empty, Status> {
    require(&[("snapshot_id", &request.snapshot_id)])?;
    plugin.store.call::<()>(Request::DeleteSnapshot(request.snapshot_id))?;
    Ok(Empty {})
}

fn list_snapshots(plugin: &Plugin, request: ListSnapshots) -> Result<SnapshotPage, Status> {
    let mut snapshots: Vec<store::Snapshot> = plugin.store.call(Request::ListSnapshots)?;
    let matches = |wanted: &str, value: &str| wanted.is_empty() || wanted == value;
    snapshots.retain(|snapshot| {
        matches(&request.snapshot_id, &snapshot.id) && matches(&request.source_volume_id, &snapshot.volume)
    });
    let (snapshots, next_token) = page(snapshots, &request.starting_token, request.max_entries)?;
    Ok(SnapshotPage { entries: snapshots.into_iter().map(describe_snapshot).collect(), next_token })
}
