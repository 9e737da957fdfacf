//! The client of an API server, and the deletions that every clean-up needs.

use std::{fmt::Debug, time::Duration};

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, Config, Resource, ResourceExt, api::ListParams, client::ClientBuilder};
use serde::de::DeserializeOwned;

/// The API server gives up on a request after a minute, but what stands before it may go silent.
const ANSWER_LIMIT: Duration = Duration::from_mins(2);

/// It sends nothing twice, which would hide a request from the history.
pub(crate) fn client(mut config: Config) -> Result<Client> {
    config.default_retry = false;
    let builder = ClientBuilder::try_from(config)?;
    Ok(builder.with_layer(&tower::timeout::TimeoutLayer::new(ANSWER_LIMIT)).build())
}

pub fn ignore_missing<T>(result: kube::Result<T>) -> Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        result => Ok(result.map(drop)?),
    }
}

pub(crate) async fn remove_all<K: Resource + Clone + Debug + DeserializeOwned>(
    api: Api<K>,
    labels: &str,
) -> Result<()> {
    match api.delete_collection(&Default::default(), &ListParams::default().labels(labels)).await {
        // A kind that the cluster lacks, or that this user may not touch, has no object of ours.
        Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => Ok(()),
        removed => Ok(removed.map(drop)?),
    }
}

/// Returns the names of those that were still there.
pub(crate) async fn delete_namespaces(client: &Client, labels: &str) -> Result<Vec<String>> {
    let namespaces = Api::<Namespace>::all(client.clone());
    let names =
        Vec::from_iter(namespaces.list(&ListParams::default().labels(labels)).await?.iter().map(ResourceExt::name_any));
    for name in &names {
        ignore_missing(namespaces.delete(name, &Default::default()).await)?;
    }
    Ok(names)
}
