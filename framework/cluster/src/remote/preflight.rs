//! What is checked before anything is made in a cluster, and the choice of its nodes.

use anyhow::Result;
use k8s_openapi::api::{
    authorization::v1::SelfSubjectAccessReview,
    core::v1::{Namespace, Node},
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde_json::json;

use super::{Access, Options, visit::HOME_LABEL};
use crate::{Consent, Risk, install, user_error};

/// The API group, the resources and the verbs.
type Permission = (&'static str, &'static str, &'static str);

const ALWAYS: [Permission; 8] = [
    ("", "namespaces pods persistentvolumeclaims persistentvolumes configmaps", "create patch delete get list watch"),
    ("", "secrets serviceaccounts", "create patch get list"),
    ("", "nodes events", "get list watch"),
    ("", "pods", "deletecollection"),
    ("discovery.k8s.io", "endpointslices", "list"),
    ("apps", "statefulsets", "create delete"),
    ("storage.k8s.io", "storageclasses", "create patch list deletecollection"),
    ("storage.k8s.io", "volumeattachments csinodes csidrivers", "get list watch"),
];
const TO_DISRUPT: [Permission; 2] = [
    ("", "nodes", "patch"),
    (
        "rbac.authorization.k8s.io",
        "roles rolebindings clusterroles clusterrolebindings",
        "create patch deletecollection",
    ),
];

pub(super) async fn check_permissions(client: &Client, options: &Options, consent: &Consent) -> Result<()> {
    let version = client.apiserver_version().await;
    version.map_err(|error| user_error!("cannot reach the cluster's API server: {:#}", anyhow::Error::from(error)))?;
    let optional = [
        (options.access == Access::Pod, ("", "pods/proxy", "get")),
        (consent.risks.contains(&Risk::DeleteNode), ("", "nodes", "delete")),
    ];
    let needed = (ALWAYS.into_iter().chain(TO_DISRUPT.into_iter().filter(|_| consent.nodes.is_some())))
        .chain(optional.into_iter().filter_map(|(wanted, permission)| wanted.then_some(permission)))
        .flat_map(|(group, resources, verbs)| {
            resources.split(' ').flat_map(move |resource| verbs.split(' ').map(move |verb| (group, resource, verb)))
        });
    let reviews = Api::<SelfSubjectAccessReview>::all(client.clone());
    let review = async |(group, path, verb): (&str, &str, &str)| {
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        let attributes = json!({"group": group, "resource": resource, "subresource": subresource, "verb": verb});
        let answer = reviews
            .create(
                &Default::default(),
                &serde_json::from_value(json!({"metadata": {}, "spec": {"resourceAttributes": attributes}}))?,
            )
            .await?;
        anyhow::Ok((!answer.status.is_some_and(|status| status.allowed)).then(|| format!("{verb} {path}")))
    };
    let mut denied = Vec::new();
    for permission in Vec::from_iter(needed) {
        denied.extend(review(permission).await?);
    }
    if denied.is_empty() {
        Ok(())
    } else {
        Err(user_error!("RBAC does not let this context's user {} in all namespaces", denied.join(", ")))
    }
}

/// Two runs would break each other's nodes, and a dead one may have left faults.
pub(super) async fn check_alone(client: &Client) -> Result<()> {
    let homes = Api::<Namespace>::all(client.clone()).list(&ListParams::default().labels(HOME_LABEL)).await?;
    match homes.iter().find(|home| home.metadata.deletion_timestamp.is_none()) {
        Some(home) => Err(user_error!(
            "another run has the namespace {} in this cluster; wait for it, or if it has died, run `volquake cleanup`",
            home.name_any()
        )),
        None => Ok(()),
    }
}

fn is_control_plane(node: &Node) -> bool {
    ["control-plane", "master"]
        .iter()
        .any(|role| node.labels().contains_key(&format!("node-role.kubernetes.io/{role}")))
}

/// The nodes that tests may use, and the others with the fittest for the lab's own pods first.
pub(super) async fn choose_nodes(client: &Client, consent: Option<&Consent>) -> Result<(Vec<Node>, Vec<Node>)> {
    let api = Api::<Node>::all(client.clone());
    let all = api.list(&Default::default()).await?.items;
    let selector = consent.and_then(|consent| consent.nodes.as_deref());
    let mut chosen = match selector {
        Some(selector) => {
            api.list(&ListParams::default().labels(selector))
                .await
                .map_err(|error| user_error!("--disrupt-nodes {selector}: {error}"))?
                .items
        }
        None => all.clone(),
    };
    let matched = chosen.len();
    // A cluster of ours with one node has no other place for tests.
    let spare_control_plane = consent.map_or(all.len() > 1, |consent| !consent.risks.contains(&Risk::ControlPlane));
    chosen.retain(|node| !(spare_control_plane && is_control_plane(node)));
    if let Some(node) = chosen.iter().find(|node| selector.is_some() && !install::is_ready(node)) {
        return Err(user_error!("node {}, which --disrupt-nodes matches, is not Ready", node.name_any()));
    }
    let allowed = chosen.len();
    chosen.retain(install::is_schedulable);
    match (matched, allowed, chosen.len()) {
        (0, ..) => return Err(user_error!("--disrupt-nodes {} matches no node", selector.unwrap_or_default())),
        (_, 0, _) => {
            return Err(user_error!(
                "only control-plane nodes are left for tests; `--allow control-plane` permits that"
            ));
        }
        (.., 0) => return Err(user_error!("every node that tests may use is tainted or not Ready")),
        _ => {}
    }
    // With no selector, tests only run pods, and a few nodes are enough.
    chosen.truncate(if selector.is_some() { usize::MAX } else { 3 });
    let mut others: Vec<Node> =
        all.into_iter().filter(|node| chosen.iter().all(|used| used.name_any() != node.name_any())).collect();
    if others.is_empty() && chosen.len() > 2 {
        others.extend(chosen.pop());
    }
    others.sort_by_key(|node| (!install::is_ready(node), is_control_plane(node)));
    Ok((chosen, others))
}
