//! Ending the kubelet's pause after a pod has failed to start. It is 10 to 15 s whatever the timers, unless the pod changes.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{Api, api::Patch};
use volquake_history::{Facts, Life, Warning};
use volquake_scenario::Scenario;

use crate::{recorder::Recorder, scene::objects::object_name};

pub(crate) async fn pod(pods: Api<Pod>, name: String) -> kube::Result<Pod> {
    tokio::time::sleep(Duration::from_secs(1)).await;
    let second = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let patch = serde_json::json!({"metadata": {"annotations": {"volquake.io/nudge": second.to_string()}}});
    pods.patch(&name, &Default::default(), &Patch::Merge(patch)).await
}

/// A container could not be made, or the kubelet asked for a claim before the Node authorizer knew of its pod.
fn causes_pause(warning: &Warning) -> bool {
    warning.reason == "Failed" || warning.message.contains("no relationship found")
}

/// Nudges a scenario's pod after each such warning.
pub(crate) async fn after_warnings(pods: Api<Pod>, recorder: Arc<Recorder>, scenario: Scenario) {
    for seen in 0..=usize::MAX {
        recorder.until(|facts| facts.warnings.len() > seen).await;
        let paused = |facts: &Facts| {
            let warning = Some(&facts.warnings[seen].1).filter(|warning| causes_pause(warning))?;
            let pod = facts.pods.get(&warning.object)?.latest();
            (pod.life == Life::Live).then(|| object_name(&scenario, &pod.name))
        };
        if let Some(name) = recorder.read(paused) {
            let _ = pod(pods.clone(), name).await;
        }
    }
}
