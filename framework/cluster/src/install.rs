//! Putting a driver's objects into a cluster.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Namespace, Node};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, GroupVersionKind, Patch, PatchParams},
    discovery::{Scope, pinned_kind},
};
use serde_json::{Value, json};
use volquake_scenario::yaml;

use crate::{
    host::{Cache, run},
    poll_until, user_error,
};

/// Kubernetes objects, ready to apply.
#[derive(Clone, Default)]
pub struct Manifests {
    pub objects: Vec<Value>,
    /// For the objects that name none.
    pub namespace: String,
}

/// On everything that one lab makes in a cluster, with the lab's id.
pub const RUN_LABEL: &str = "volquake.io/run";
/// On every object that one test makes, with the name of its namespace.
pub const TEST_LABEL: &str = "volquake.io/test";
const PULL_SECRET: &str = "volquake-pull";

/// How a lab's objects are marked as its own, and how its pods get their images.
#[derive(Clone, Default)]
pub struct Tenant {
    pub id: String,
    /// The contents of a Docker `config.json`.
    pub pull_secret: Option<String>,
}

impl Tenant {
    /// Labels the objects, and gives the pull secret to each service account among them.
    pub fn adopt(&self, mut manifests: Manifests) -> Manifests {
        if let Some(config) = &self.pull_secret {
            let accounts =
                manifests.of_kind("ServiceAccount").map(|account| manifests.namespace_of(account).to_owned());
            for namespace in accounts.collect::<std::collections::BTreeSet<_>>() {
                manifests.objects.push(json!({
                    "apiVersion": "v1",
                    "kind": "Secret",
                    "metadata": {"name": PULL_SECRET, "namespace": namespace},
                    "type": "kubernetes.io/dockerconfigjson",
                    "stringData": {".dockerconfigjson": config},
                }));
            }
        }
        for object in &mut manifests.objects {
            object["metadata"]["labels"][RUN_LABEL] = json!(self.id);
            if self.pull_secret.is_some() && object["kind"] == "ServiceAccount" {
                object["imagePullSecrets"] = json!([{"name": PULL_SECRET}]);
            }
        }
        manifests
    }

    /// Makes a namespace that is ready for pods of that Pod Security level.
    pub async fn make_namespace(&self, client: &Client, name: &str, level: &str, mut labels: Value) -> Result<()> {
        labels["pod-security.kubernetes.io/enforce"] = level.into();
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}});
        // A pod is refused until its namespace has this account.
        let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
        self.adopt(Manifests { objects: vec![namespace, account], namespace: name.into() }).apply(client).await
    }
}

/// How to turn the user's paths into objects.
pub struct Sources<'a> {
    pub paths: &'a [PathBuf],
    pub helm_values: &'a [PathBuf],
    pub namespace: &'a str,
    pub kubernetes: &'a str,
}

impl Manifests {
    /// Each path is a file of manifests, a folder of them, a kustomization or a Helm chart.
    pub fn read(sources: &Sources, cache: &Cache) -> Result<Self> {
        let mut objects = Vec::new();
        for path in sources.paths {
            let found = read_one(path, sources, cache)
                .map_err(|error| user_error!("--install {}: {error:#}", path.display()))?;
            if found.is_empty() {
                return Err(user_error!("--install {}: it holds no Kubernetes object", path.display()));
            }
            objects.extend(found);
        }
        Ok(Manifests { objects, namespace: sources.namespace.to_owned() })
    }

    /// Makes pods use an image that is already on the node.
    pub fn prefer_local_images(&mut self) {
        for object in &mut self.objects {
            for list in [
                "/spec/containers",
                "/spec/initContainers",
                "/spec/template/spec/containers",
                "/spec/template/spec/initContainers",
            ] {
                for container in object
                    .pointer_mut(list)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flatten()
                    .filter(|c| c.is_object())
                {
                    container["imagePullPolicy"] = "IfNotPresent".into();
                }
            }
        }
    }

    /// Keeps DaemonSets to these nodes, and other workloads to the last of them.
    pub fn confine(&mut self, nodes: &[&str]) {
        for object in &mut self.objects {
            let nodes = if object["kind"] == "DaemonSet" { nodes } else { &nodes[nodes.len().saturating_sub(1)..] };
            if let Some(pod) = object.pointer_mut("/spec/template/spec") {
                pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = on_nodes(nodes);
                // Some clusters give a priority class only to a namespace with a quota for it.
                pod["priorityClassName"] = Value::Null;
            }
        }
    }

    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        self.objects.iter().filter(move |object| object["kind"] == kind)
    }

    pub fn namespace_of<'a>(&'a self, object: &'a Value) -> &'a str {
        object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or(&self.namespace)
    }

    /// Applies namespaces and CRDs first and workloads last, so that nothing waits for a retry.
    pub async fn apply(&self, client: &Client) -> Result<()> {
        let mut named: std::collections::BTreeSet<&str> =
            self.objects.iter().map(|object| self.namespace_of(object)).collect();
        named.retain(|name| self.of_kind("Namespace").all(|own| own["metadata"]["name"] != *name));
        for name in named {
            let namespace: Namespace = serde_json::from_value(json!({"metadata": {"name": name}}))?;
            match Api::all(client.clone()).create(&Default::default(), &namespace).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                made => drop(made.with_context(|| format!("cannot make the namespace {name}"))?),
            }
        }
        let phase = |object: &Value| match object["kind"].as_str() {
            Some("Namespace" | "CustomResourceDefinition") => 0,
            Some("DaemonSet" | "Deployment" | "StatefulSet" | "Job" | "Pod") => 2,
            _ => 1,
        };
        for current in 0..=2 {
            let objects = self.objects.iter().filter(|object| phase(object) == current);
            futures::future::try_join_all(objects.map(|object| apply(client, object, self.namespace_of(object))))
                .await?;
        }
        Ok(())
    }
}

/// Creates or updates one object of any kind, by server-side apply.
pub async fn apply(client: &Client, object: &Value, namespace: &str) -> Result<()> {
    let mut object: DynamicObject = serde_json::from_value(object.clone())?;
    let kind = GroupVersionKind::try_from(object.types.as_ref().context("an object has no apiVersion or kind")?)?;
    let name = object.name_any();
    let cannot = |error: &dyn std::fmt::Display| user_error!("cannot apply {} {name}: {error}", kind.kind);
    // A new CRD takes a moment to be served.
    let discover = || async { Ok(pinned_kind(client, &kind).await?) };
    let found = poll_until("the cluster to know its kind", Duration::from_secs(10), discover).await;
    let (resource, capabilities) = found.map_err(|error| cannot(&error))?;
    object.metadata.namespace = (capabilities.scope == Scope::Namespaced).then(|| namespace.to_owned());
    let api: Api<DynamicObject> = match &object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    match api.patch(&name, &PatchParams::apply("volquake").force(), &Patch::Apply(&object)).await {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) => Err(cannot(&status.message)),
        Err(error) => Err(error.into()),
    }
}

fn read_one(path: &Path, sources: &Sources, cache: &Cache) -> Result<Vec<Value>> {
    let has = |names: &[&str]| names.iter().any(|name| path.join(name).is_file());
    let rendered = if has(&["Chart.yaml"]) || path.extension().is_some_and(|extension| extension == "tgz") {
        let mut helm = Command::new(cache.program("helm", "kubernetes-helm")?);
        helm.args([
            "template",
            "driver",
            "--include-crds",
            "--skip-tests",
            "--api-versions=snapshot.storage.k8s.io/v1",
        ]);
        helm.args(["--namespace", sources.namespace, "--kube-version", sources.kubernetes])
            .arg(std::path::absolute(path)?);
        run(helm.args(sources.helm_values.iter().flat_map(|file| ["--values".as_ref(), file.as_os_str()])))?
    } else if has(&["kustomization.yaml", "kustomization.yml", "Kustomization"]) {
        run(Command::new(cache.program("kustomize", "kustomize")?).arg("build").arg(std::path::absolute(path)?))?
    } else if path.is_dir() {
        let mut files: Vec<PathBuf> = fs_err::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        files.retain(|file| yaml::has_extension(file));
        files.sort();
        return Ok(files.iter().map(|file| read_one(file, sources, cache)).collect::<Result<Vec<_>>>()?.concat());
    } else {
        return Ok(yaml::Source::read_up_to(path, yaml::MAX_MANIFEST_BYTES)?.objects()?);
    };
    let mut objects = yaml::Source::new("its rendered manifests", &rendered).objects()?;
    // A chart's other hooks upgrade or remove the driver.
    objects.retain(|object| {
        object["metadata"]["annotations"]["helm.sh/hook"].as_str().is_none_or(|hooks| hooks.contains("-install"))
    });
    Ok(objects)
}

/// A NodeSelector that admits exactly these nodes.
pub fn on_nodes(nodes: &[&str]) -> Value {
    let term = |node| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    json!({"nodeSelectorTerms": Vec::from_iter(nodes.iter().map(term))})
}

pub fn is_ready(node: &Node) -> bool {
    let conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.into_iter().any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Whether the node is Ready, and takes a pod with no tolerations.
pub fn is_schedulable(node: &Node) -> bool {
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    is_ready(node) && taints.all(|taint| taint.effect == "PreferNoSchedule")
}
