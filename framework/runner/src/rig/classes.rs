//! The driver's classes. Each scenario gets its own copies.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::storage::v1::StorageClass;
use kube::{Api, ResourceExt, api::DynamicObject};
use serde_json::{Value, json};
use volquake_cluster::{
    Cluster,
    install::{RUN_LABEL, TEST_LABEL},
    salvage::PATIENCE,
    snapshots, user_error,
};
use volquake_history::{Policy, Supply};
use volquake_scenario::{ClassSource, DriverDefinition, Filesystem, NewClaim, Withheld, suggestion};

pub(crate) struct Classes {
    /// The driver's name in Kubernetes.
    pub provisioner: String,
    /// The id of the lab.
    run: String,
    /// How long a clean-up waits for the driver.
    patience: Duration,
    storage: Value,
    snapshot: Option<Value>,
}

async fn existing(api: Api<DynamicObject>, kind: &str, name: &str) -> Result<Value> {
    let all = api.list(&Default::default()).await?.items;
    let names: Vec<String> = all.iter().map(ResourceExt::name_any).collect();
    let hint = suggestion(name, names.iter().map(String::as_str));
    let found = all.into_iter().find(|class| class.name_any() == name);
    Ok(found
        .ok_or_else(|| user_error!("the definition names the {kind} {name}, which the cluster does not have{hint}"))?
        .data)
}

impl Classes {
    pub(super) async fn resolve(cluster: &Cluster, definition: &DriverDefinition) -> Result<Self> {
        let client = &cluster.client;
        let mut storage = match &definition.storage_class {
            ClassSource::FromName => json!({"provisioner": definition.name}),
            ClassSource::FromFile(class) => class.clone(),
            ClassSource::Existing(name) => {
                let resource = kube::api::ApiResource::erase::<StorageClass>(&());
                existing(Api::all_with(client.clone(), &resource), "StorageClass", name).await?
            }
        };
        let provisioner = storage["provisioner"]
            .as_str()
            .ok_or_else(|| user_error!("the StorageClass has no provisioner"))?
            .to_owned();
        let mut options: Vec<Value> = storage["mountOptions"].as_array().cloned().unwrap_or_default();
        for option in definition.required_mount_options.iter().map(|option| json!(option)) {
            if !options.contains(&option) {
                options.push(option);
            }
        }
        storage["mountOptions"] = options.into();

        let snapshot = match &definition.snapshot_class {
            Some(_) if !definition.declares("snapshotDataSource") => None,
            Some(ClassSource::FromName) => Some(json!({"driver": provisioner})),
            Some(ClassSource::FromFile(class)) => Some(class.clone()),
            Some(ClassSource::Existing(name)) if snapshots::is_served(client).await => {
                let api = Api::all_with(client.clone(), &snapshots::resource("VolumeSnapshotClass"));
                Some(existing(api, "VolumeSnapshotClass", name).await?)
            }
            _ => None,
        };
        let patience = (definition.timeouts.pod_delete + definition.timeouts.pv_delete) * cluster.slowness;
        Ok(Classes { provisioner, run: cluster.tenant.id.clone(), patience, storage, snapshot })
    }

    /// Where the Secrets are that calls to the driver will carry.
    pub(super) fn secret_namespaces(&self) -> impl Iterator<Item = String> {
        let parameters = [&self.storage]
            .into_iter()
            .chain(&self.snapshot)
            .filter_map(|class| class["parameters"].as_object())
            .flatten();
        let named =
            parameters.filter(|(key, _)| key.ends_with("secret-namespace")).filter_map(|(_, value)| value.as_str());
        named.filter(|name| !name.contains('$')).map(String::from)
    }

    /// It waits for a consumer, and claims name node `a` as theirs, so that a volume is made where its pods will run.
    pub(crate) fn storage_class(&self, namespace: &str, policy: Policy, fs: Option<Filesystem>) -> Value {
        let name = [Some(namespace.to_owned()), Some(policy.to_string().to_lowercase()), fs.map(|fs| fs.to_string())];
        let mut class = self.storage.clone();
        class["apiVersion"] = "storage.k8s.io/v1".into();
        class["kind"] = "StorageClass".into();
        class["metadata"] = json!({"name": Vec::from_iter(name.into_iter().flatten()).join("-"), "labels": {TEST_LABEL: namespace, RUN_LABEL: self.run}});
        class["metadata"]["annotations"] = json!({PATIENCE: self.patience.as_secs().to_string()});
        class["reclaimPolicy"] = json!(policy);
        class["allowVolumeExpansion"] = true.into();
        class["volumeBindingMode"] = "WaitForFirstConsumer".into();
        if let Some(fs) = fs {
            // The provisioner refuses a class that has both the old key and the new.
            class["parameters"]
                .as_object_mut()
                .into_iter()
                .for_each(|all| all.retain(|key, _| !key.eq_ignore_ascii_case("fstype")));
            class["parameters"]["csi.storage.k8s.io/fstype"] = json!(fs);
        }
        class
    }

    /// The class of a claim, whoever supplies its volume.
    pub(crate) fn class_for(&self, namespace: &str, claim: &NewClaim) -> Value {
        let mut class = self.storage_class(namespace, claim.policy, claim.fs);
        if claim.class != Supply::Driver {
            let provisioner = if claim.class == Supply::Static { "no-provisioner" } else { "host-path" };
            class["metadata"] =
                json!({"name": format!("{namespace}-{provisioner}"), "labels": class["metadata"]["labels"]});
            class = json!({"apiVersion": class["apiVersion"], "kind": class["kind"], "metadata": class["metadata"], "provisioner": format!("kubernetes.io/{provisioner}")});
        }
        if claim.withhold == Some(Withheld::Class) {
            class["metadata"]["name"] = format!("{namespace}-late-{}", claim.name).into();
        }
        class
    }

    pub(crate) fn snapshot_class(&self, namespace: &str) -> Option<Value> {
        let mut class = self.snapshot.clone()?;
        class["apiVersion"] = format!("{}/v1", snapshots::GROUP).into();
        class["kind"] = "VolumeSnapshotClass".into();
        class["metadata"] = json!({"name": namespace, "labels": {TEST_LABEL: namespace, RUN_LABEL: self.run}});
        class["deletionPolicy"] = "Delete".into();
        Some(class)
    }
}
