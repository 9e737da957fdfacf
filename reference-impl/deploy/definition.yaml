StorageClass:
  FromName: true
SnapshotClass:
  FromName: true
DriverInfo:
  Name: reference.csi.volquake.io
  SupportedSizeRange: {Min: 64Mi, Max: 16Gi}
  SupportedFsType: {ext4, xfs}
  Capabilities:
    persistence: true
    block: true
    fsGroup: true
    multipods: true
    RWX: true
    readWriteOncePod: true
    snapshotDataSource: true
    pvcDataSource: true
    controllerExpansion: true
    nodeExpansion: true
Timeouts:
  PodStart: 45s
  PodDelete: 45s
  ClaimProvision: 45s
  DataSourceProvision: 45s
  PVReclaim: 30s
  PVDelete: 30s
  SnapshotCreate: 30s
  SnapshotDelete: 30s
Volquake:
  Fencing: true
  OnlineClones: true
  SharedBackend: true
  ListVolumes: [volquake, reference, list-volumes]
  Hooks:
    FailReads:
      Start: [volquake, reference, fault, fail-reads]
      Stop: [volquake, reference, fault, fail-reads, --stop]
    LagStatus:
      Start: [volquake, reference, fault, lag-status]
      Stop: [volquake, reference, fault, lag-status, --stop]
