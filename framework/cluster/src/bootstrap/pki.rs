//! A certificate authority for one cluster.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

pub struct Identity {
    pub certificate: String,
    pub key: String,
}

/// The API server checks a signature on every request, and P-256 is the only curve for which Go has fast code.
pub(super) fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

fn parameters(name: &str, hosts: &[String]) -> Result<CertificateParams> {
    const DAY: Duration = Duration::from_secs(86_400);
    let mut parameters = CertificateParams::new(hosts)?;
    parameters.distinguished_name.push(DnType::CommonName, name);
    // The kubelet sleeps until a certificate nears its end, and overflows on one that is valid for centuries.
    parameters.not_before = (SystemTime::now() - DAY).into();
    parameters.not_after = (SystemTime::now() + 365 * DAY).into();
    Ok(parameters)
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut parameters = parameters("volquake", &[])?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Ok(Authority(CertifiedIssuer::self_signed(parameters, new_key()?)?))
    }

    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    pub fn issue(&self, user: &str, group: &str, hosts: &[String]) -> Result<Identity> {
        let mut parameters = parameters(user, hosts)?;
        parameters.distinguished_name.push(DnType::OrganizationName, group);
        let key = new_key()?;
        Ok(Identity { certificate: parameters.signed_by(&key, &self.0)?.pem(), key: key.serialize_pem() })
    }

    pub fn kubeconfig(&self, server: std::net::SocketAddr, user: &str, group: &str) -> Result<String> {
        let Identity { certificate, key } = self.issue(user, group, &[])?;
        let [authority, certificate, key] =
            [self.certificate(), certificate, key].map(|pem| BASE64_STANDARD.encode(pem));
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "volquake",
            "contexts": [{"name": "volquake", "context": {"cluster": "volquake", "user": "volquake"}}],
            "clusters": [{"name": "volquake", "cluster": {"server": format!("https://{server}"), "certificate-authority-data": authority}}],
            "users": [{"name": "volquake", "user": {"client-certificate-data": certificate, "client-key-data": key}}],
        });
        Ok(format!("{config:#}"))
    }
}
