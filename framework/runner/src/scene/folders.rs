//! Volumes that are plain folders: static PVs on node `a`, and what the storage controller provisions for itself.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use kube::{ResourceExt, api::Patch};
use serde_json::json;
use volquake_agent::{Request, workload::SCRUB_ORDERS};
use volquake_cluster::{
    controller::{FOLDERS_LABEL, PROVISIONED_FOLDERS},
    ignore_missing,
    install::{RUN_LABEL, TEST_LABEL, apply},
};
use volquake_history::*;
use volquake_scenario::{NewClaim, NewPv, Obstacle, Role, Step};

use super::{Scene, objects};
use crate::{BOUND_BY_CONTROLLER, observe};

/// On the node's root disk, and outside the kubelet's folder.
const FOLDERS: &str = "/var/lib/volquake-folders";

impl Scene<'_> {
    /// The cluster's name for the scenario's PV.
    pub(super) fn pv_name(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace)
    }

    fn folder(&self, name: &str) -> String {
        format!("{FOLDERS}/{}/{name}", self.namespace)
    }

    async fn on_node(&self, script: &str, arguments: &[&str]) -> Result<()> {
        let agent = self.node(Role::A).await?.agent();
        agent.run(&[&["sh", "-ec", script, "sh"], arguments].concat(), "").await.map(drop)
    }

    pub(super) async fn make_pv(&self, pv: &NewPv) -> Result<()> {
        let (post, node) = (self.rig.first(), self.node(Role::A).await?.name());
        let (client, folder) = (&post.cluster.client, self.folder(&pv.name));
        let claim = NewClaim { class: Supply::Static, ..NewClaim::default() };
        let class = post.classes.class_for(&self.namespace, &claim);
        if self.state.lock().pvs.is_empty() {
            let label = Patch::Merge(json!({"metadata": {"labels": {FOLDERS_LABEL: "true"}}}));
            self.global_api::<Node>(Site::First).await?.patch(node, &Default::default(), &label).await?;
            observe::watch_static_pvs(client, &self.namespace, (&self.recorder, &self.tasks)).await?;
            apply(client, &class, "").await?;
        }
        self.state.lock().pvs.push(pv.name.clone());
        // Its owner is no user that a pod runs as.
        let (mode, group) = pv.group.map_or(("777", 0), |group| ("770", group));
        self.on_node(r#"install -d -m "$1" -o 1 -g "$2" "$3""#, &[mode, &group.to_string(), &folder]).await?;

        let pointer = |name: &String| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": self.namespace, "name": name});
        let (mut claim_ref, mut annotations) = (json!(pv.reserved_for.as_ref().map(pointer)), json!({}));
        if let Some(name) = &pv.bound_to {
            claim_ref = pointer(name);
            claim_ref["uid"] = self.uid_of(name)?.into();
            annotations[BOUND_BY_CONTROLLER] = "yes".into();
        }
        pv.group.inspect(|group| annotations["pv.beta.kubernetes.io/gid"] = group.to_string().into());
        let host =
            self.global_api::<Node>(Site::First).await?.get(node).await?.labels()["kubernetes.io/hostname"].clone();
        let object = json!({
            "metadata": {
                "name": self.pv_name(&pv.name),
                "labels": {TEST_LABEL: self.namespace, RUN_LABEL: post.cluster.tenant.id},
                "annotations": annotations,
            },
            "spec": {
                (if pv.host_path { "hostPath" } else { "local" }): {"path": folder},
                "accessModes": [Access::ReadWriteOnce],
                "capacity": {"storage": objects::size(&claim, self.definition()).to_string()},
                "claimRef": claim_ref,
                "nodeAffinity": {"required": {"nodeSelectorTerms": [
                    {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [host]}]},
                ]}},
                "persistentVolumeReclaimPolicy": if pv.recycle { Policy::Recycle } else { Policy::Retain },
                "storageClassName": class["metadata"]["name"],
            },
        });
        let api = self.global_api::<PersistentVolume>(Site::First).await?;
        let made = api.create(&Default::default(), &serde_json::from_value(object)?).await?;
        self.wait(Goal::Seen(made.uid().unwrap_or_default())).await
    }

    /// Each goes once its claim has, and none is scrubbed first.
    pub(super) async fn delete_static_pvs(&self) -> Result<()> {
        let (api, names) = (self.global_api::<PersistentVolume>(Site::First).await?, self.state.lock().pvs.clone());
        for name in names.iter().map(|name| self.pv_name(name)) {
            let retain = Patch::Merge(json!({"spec": {"persistentVolumeReclaimPolicy": Policy::Retain}}));
            ignore_missing(api.patch(&name, &Default::default(), &retain).await)?;
            ignore_missing(api.delete(&name, &Default::default()).await)?;
        }
        Ok(())
    }

    /// Mounts lead out of these folders, and never into them.
    pub(super) async fn remove_folders(&self) -> Result<()> {
        let names = self.state.lock().pvs.clone();
        for name in &names {
            self.wait(Goal::PvGone(self.uid_of(name)?)).await?;
        }
        if names.is_empty() {
            Ok(())
        } else {
            self.on_node(r#"rm -r --one-file-system "$1""#, &[&self.folder("")]).await
        }
    }

    /// Puts a link to a canary outside the volume in the place of the subPath, as a hostile pod could.
    pub(super) async fn swap_sub_path(&self, pv: &str) -> Result<()> {
        let (inner, canary) =
            (format!("{}/{}", self.folder(pv), objects::SUB_PATH), self.folder(&format!("{pv}.canary")));
        self.begin_fault(FaultKind::SwapSubPath, pv, Some((Step::RestoreSubPath(pv.into()), None))).await?;
        self.node(Role::A).await?.agent().ask::<()>(Request::PlantCanary(canary.clone().into())).await?;
        self.on_node(r#"[ ! -e "$1" ] || mv -T "$1" "$1.real"; ln -s "$2" "$1""#, &[&inner, &canary]).await
    }

    pub(super) async fn restore_sub_path(&self, pv: &str) -> Result<()> {
        let inner = format!("{}/{}", self.folder(pv), objects::SUB_PATH);
        self.on_node(r#"rm "$1"; [ ! -e "$1.real" ] || mv -T "$1.real" "$1""#, &[&inner]).await?;
        self.end_fault(FaultKind::SwapSubPath, pv, Some(&Step::RestoreSubPath(pv.into()))).await
    }

    pub(super) async fn set_obstacle(&self, obstacle: &Obstacle, present: bool) -> Result<()> {
        let (target, cure) = (obstacle.to_string(), Step::Clear(obstacle.clone()));
        if present {
            self.begin_fault(FaultKind::Obstacle, &target, Some((cure.clone(), None))).await?;
        }
        match obstacle {
            Obstacle::Provisioner => {
                let script = if present { r#"[ ! -d "$1" ] || rmdir "$1"; touch "$1""# } else { r#"rm "$1""# };
                let run =
                    self.control_plane()?.agent().run(&["sh", "-ec", script, "sh", PROVISIONED_FOLDERS], "").await;
                run.context("the provisioner can be obstructed only while it has no volume")?;
            }
            Obstacle::ScrubberFails(pv) | Obstacle::ScrubberHangs(pv) => {
                let order = if matches!(obstacle, Obstacle::ScrubberFails(_)) { "fail" } else { "hang" };
                let script = if present { r#"echo "$2" >"$1""# } else { r#"rm -f "$1""# };
                self.on_node(script, &[&format!("{}/{SCRUB_ORDERS}", self.folder(pv)), order]).await?;
            }
        }
        if present { Ok(()) } else { self.end_fault(FaultKind::Obstacle, &target, Some(&cure)).await }
    }

    /// Records the folders of the `host-path` class, if the scenario uses it.
    pub(super) async fn survey_folders(&self) -> Result<()> {
        if self
            .scenario
            .all_steps()
            .iter()
            .any(|step| matches!(step, Step::Claim(claim) if claim.class == Supply::HostPath))
        {
            let find = [
                "find",
                "/tmp",
                "-maxdepth",
                "2",
                "-ignore_readdir_race",
                "-path",
                &format!("{PROVISIONED_FOLDERS}/*"),
            ];
            let mut folders =
                Vec::from_iter(self.control_plane()?.agent().run(&find, "").await?.lines().map(String::from));
            folders.sort();
            if self.recorder.read(|facts| facts.folders.as_ref().is_none_or(|known| *known.latest() != folders)) {
                self.recorder.record(Event::Folders(folders));
            }
        }
        Ok(())
    }
}
