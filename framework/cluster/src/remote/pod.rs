//! The pods that a lab keeps in a cluster, and reaching a node's agent through one.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, bail, ensure};
use futures::FutureExt;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use volquake_agent::{Dial, Stream};

use super::pod_agent::{MOUNTED_AT, PROTOCOL, SERVER_NAME};
use crate::{poll_until, user_error};

pub(super) const CREDENTIALS: &str = "agent";
const START_LIMIT: Duration = Duration::from_mins(3);
const DIAL_LIMIT: Duration = Duration::from_secs(10);

/// Where a lab's own pods go.
#[derive(Clone)]
pub(super) struct Home {
    pub client: Client,
    pub namespace: String,
    pub image: String,
}

impl Home {
    /// A pod on the node's own network that no taint evicts.
    pub(super) fn pod(&self, name: &str, node: &str, arguments: &[String]) -> Value {
        json!({"metadata": {"name": name}, "spec": {
            "nodeName": node,
            "hostNetwork": true,
            "automountServiceAccountToken": false,
            "terminationGracePeriodSeconds": 5,
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "main", "image": self.image, "args": arguments}],
        }})
    }

    /// Whether the pod must be made again: it went with its Node, or was evicted.
    async fn clear_if_lost(&self, name: &str) -> Result<bool> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), &self.namespace);
        let Some(pod) = pods.get_opt(name).await? else { return Ok(true) };
        let ended = matches!(pod.status.and_then(|status| status.phase).as_deref(), Some("Failed" | "Succeeded"));
        if ended {
            pods.delete(name, &kube::api::DeleteParams::default().grace_period(0)).await?;
        }
        Ok(ended)
    }

    /// Makes the pod unless it exists, and waits until it has started once.
    pub(super) async fn start(&self, pod: Value) -> Result<()> {
        let (pods, pod) =
            (Api::<Pod>::namespaced(self.client.clone(), &self.namespace), serde_json::from_value::<Pod>(pod)?);
        let (name, node) = (
            pod.metadata.name.clone().unwrap_or_default(),
            pod.spec.clone().and_then(|spec| spec.node_name).unwrap_or_default(),
        );
        match pods.create(&Default::default(), &pod).await {
            Err(kube::Error::Api(status)) if status.code != 409 => {
                return Err(user_error!("cannot run a pod on {node}: {}", status.message));
            }
            _ => {}
        }
        let started = || async {
            let status =
                pods.get(&name).await?.status.and_then(|status| status.container_statuses?.pop()).unwrap_or_default();
            let (state, crashed) = (status.state.unwrap_or_default(), status.restart_count > 0);
            match state.waiting.filter(|waiting| waiting.reason.as_ref().is_some_and(|reason| reason.contains("Image")))
            {
                Some(waiting) => Ok(Err(user_error!(
                    "{node} cannot get the image {}. `volquake images` exports it for your registry, which --registry then names ({})",
                    self.image,
                    waiting.message.unwrap_or_default()
                ))),
                None if state.running.is_some() || crashed => Ok(Ok(())),
                None => bail!("it has not started"),
            }
        };
        poll_until(&format!("pod {name} on {node}"), START_LIMIT, started).await?
    }
}

pub(super) struct AgentPods {
    pub home: Home,
    pub port: u16,
    pub kubelet_root: PathBuf,
    pub connector: TlsConnector,
}

impl AgentPods {
    fn pod(&self, name: &str, node: &str) -> Value {
        let arguments =
            ["internal", "pod-agent", "$(ADDRESS)", &self.port.to_string(), &self.kubelet_root.to_string_lossy()]
                .map(String::from);
        let mut pod = self.home.pod(name, node, &arguments);
        pod["spec"]["hostPID"] = true.into();
        pod["spec"]["volumes"] = json!([{"name": "credentials", "secret": {"secretName": CREDENTIALS}}]);
        let container = &mut pod["spec"]["containers"][0];
        container["securityContext"] = json!({"privileged": true});
        container["volumeMounts"] = json!([{"name": "credentials", "mountPath": MOUNTED_AT}]);
        container["env"] = json!([
            {"name": "ADDRESS", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            {"name": "PATH", "value": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
        ]);
        pod
    }

    async fn connect(&self, pod: &str) -> Result<Box<dyn Stream>> {
        let path = format!("/api/v1/namespaces/{}/pods/{pod}:{}/proxy/", self.home.namespace, self.port);
        let request = http::Request::get(path).header("Connection", "Upgrade").header("Upgrade", PROTOCOL);
        let response = self.home.client.send(request.body(kube::client::Body::empty())?).await?;
        ensure!(
            response.status() == 101,
            "the API server cannot reach port {} of the node: {}",
            self.port,
            response.status()
        );
        let stream = TokioIo::new(hyper::upgrade::on(response).await?);
        Ok(Box::new(self.connector.connect(SERVER_NAME.try_into()?, stream).await?))
    }

    /// A node gets its pod when its agent is first needed.
    pub(super) fn dial(self: &Arc<Self>, node: &str) -> Dial {
        let name = format!("agent-{}", &hex::encode(Sha256::digest(node))[..10]);
        let state = Arc::new((self.clone(), name, node.to_owned(), OnceCell::new()));
        Box::new(move || {
            let state = state.clone();
            let dial = async move {
                let (pods, name, node, started) = &*state;
                let first = !started.initialized() || pods.home.clear_if_lost(name).await?;
                if first {
                    pods.home.start(pods.pod(name, node)).await?;
                    let _ = started.set(());
                }
                // A container runs a moment before it listens.
                let patience = if first { DIAL_LIMIT } else { Duration::ZERO };
                let deadline = tokio::time::Instant::now() + patience;
                loop {
                    match tokio::time::timeout(DIAL_LIMIT, pods.connect(name)).await.map_err(Into::into).flatten() {
                        Err(_) if tokio::time::Instant::now() < deadline => {
                            tokio::time::sleep(Duration::from_millis(100)).await
                        }
                        connected => return connected,
                    }
                }
            };
            dial.boxed()
        })
    }
}
