//! Reading and writing the model's objects, at a bounded rate.

use std::time::Duration;

use k8s_openapi::api::{core::v1 as core, storage::v1 as storage};
use kube::{
    Client,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, Preconditions},
    core::Request,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{requests::split, *};

/// Evaluates the expression with `$type` as the kind's Kubernetes type.
macro_rules! with_type {
    ($kind:expr, $type:ident => $body:expr) => {
        with_type!($kind, $type, $body, Volume: core::PersistentVolume, Claim: core::PersistentVolumeClaim,
            Pod: core::Pod, Node: core::Node, Attachment: storage::VolumeAttachment, Class: storage::StorageClass,
            Driver: storage::CSIDriver)
    };
    ($kind:expr, $type:ident, $body:expr, $($variant:ident: $real:ty),*) => {
        match $kind { $(Kind::$variant => { type $type = $real; $body }),* }
    };
}

/// A client has no time-out of its own, and a request that hangs would keep its objects busy for ever.
const ANSWER_LIMIT: Duration = Duration::from_secs(30);

impl Kind {
    pub fn resource(self) -> ApiResource {
        with_type!(self, K => ApiResource::erase::<K>(&()))
    }

    fn url(self, namespace: Option<&str>) -> Request {
        Request::new(<DynamicObject as kube::Resource>::url_path(&self.resource(), namespace))
    }
}

pub struct Api {
    pub client: Client,
    pub term: Option<Term>,
    interval: Duration,
    burst: u32,
    /// When the next request would be due, had all before it been evenly spaced.
    due: Mutex<Instant>,
}

impl Api {
    pub fn new(client: Client, term: Option<Term>, per_second: u32, burst: u32) -> Self {
        Api { client, term, interval: Duration::from_secs(1) / per_second, burst, due: Mutex::new(Instant::now()) }
    }

    pub fn watch(&self, kind: Kind) -> watch::Changes {
        with_type!(kind, K => watch::changes::<K>(kind, self.client.clone(), self.term.clone()))
    }

    /// Every request goes through here.
    pub async fn pace<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let wait = {
            let (mut due, now) = (self.due.lock(), Instant::now());
            *due = now.max(*due) + self.interval;
            (*due - now).saturating_sub(self.interval * self.burst)
        };
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        Ok(tokio::time::timeout(ANSWER_LIMIT, request).await??)
    }

    async fn exchange(&self, kind: Kind, request: http::Request<Vec<u8>>) -> Result<Object> {
        let text = self.pace(self.client.request_text(request)).await?;
        Ok(with_type!(kind, K => serde_json::from_str::<K>(&text)?.into()))
    }

    fn sign(&self, body: &mut Value) {
        self.term.iter().for_each(|term| body["metadata"]["annotations"][leader::TERM] = json!(term.to_string()));
    }

    pub async fn get(&self, Key(kind, name): &Key) -> Result<Option<Object>> {
        let (namespace, name) = split(name);
        match self.exchange(*kind, kind.url(namespace).get(name, &Default::default())?).await {
            Err(error) if code(&error) == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    pub async fn pods_in(&self, namespace: &str) -> Result<Vec<Object>> {
        let pods = kube::Api::<core::Pod>::namespaced(self.client.clone(), namespace);
        Ok(self.pace(pods.list(&ListParams::default())).await?.into_iter().map(Object::from).collect())
    }

    pub async fn create(&self, Key(kind, name): &Key, mut body: Value) -> Result<Object> {
        self.sign(&mut body);
        self.exchange(*kind, kind.url(split(name).0).create(&Default::default(), serde_json::to_vec(&body)?)?).await
    }

    /// With no version, the patch applies to whatever the object has become.
    pub async fn patch(&self, Key(kind, name): &Key, version: Option<u64>, mut body: Value) -> Result<Object> {
        let ((namespace, name), is_status) = (split(name), !body["status"].is_null());
        version.inspect(|version| body["metadata"]["resourceVersion"] = version.to_string().into());
        self.sign(&mut body);
        let (url, options, patch) = (kind.url(namespace), PatchParams::default(), Patch::Merge(body));
        let request = if is_status {
            url.patch_subresource("status", name, &options, &patch)
        } else {
            url.patch(name, &options, &patch)
        };
        self.exchange(*kind, request?).await
    }

    pub async fn delete(&self, object: &Object) -> Result<Object> {
        let (Key(kind, name), Meta { uid, version, .. }) = (object.key(), object.meta());
        let preconditions =
            Some(Preconditions { uid: Some(uid.to_string()), resource_version: Some(version.to_string()) });
        let (namespace, name) = split(&name);
        let request = kind.url(namespace).delete(name, &DeleteParams { preconditions, ..Default::default() })?;
        let mut last = self.exchange(kind, request).await?;
        last.meta_mut().deleted = true;
        Ok(last)
    }
}

/// The HTTP status with which the API server refused.
pub fn code(error: &anyhow::Error) -> Option<u16> {
    if let Some(kube::Error::Api(status)) = error.downcast_ref() { Some(status.code) } else { None }
}
