//! One leader at a time, by a Lease.
//!
//! No two clocks are compared: a lease has run out once this process has seen it unchanged for its duration.

use std::{fmt, time::Duration};

use anyhow::{bail, ensure};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
    jiff::Timestamp,
};
use kube::{Client, ResourceExt};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::*;

pub const TERM: &str = "reference.volquake.io/term";

/// Numbers compare only within one Lease, since objects also come from other clusters.
#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub lease: String,
    pub number: i32,
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.lease, self.number)
    }
}

impl Term {
    fn of(lease: &Lease) -> Term {
        let number = lease.spec.as_ref().and_then(|spec| spec.lease_transitions).unwrap_or(0);
        Term { lease: lease.uid().unwrap_or_default(), number }
    }

    /// Whether a later leader wrote these annotations.
    pub fn precedes(&self, annotations: &BTreeMap<String, String>) -> bool {
        let number = annotations.get(TERM).and_then(|term| term.strip_prefix(&self.lease)?.strip_prefix('/'));
        number.and_then(|number| number.parse().ok()) > Some(self.number)
    }
}

pub struct Election {
    leases: kube::Api<Lease>,
    identity: String,
    duration: Duration,
}

impl Election {
    pub fn new(client: Client, identity: String, duration: Duration) -> Self {
        Election { leases: kube::Api::namespaced(client, "kube-system"), identity, duration }
    }

    /// A process takes over at once from an earlier one of the same identity, in a new term.
    pub async fn win(&self) -> Term {
        let mut seen = (None, Instant::now());
        loop {
            match timeout(self.duration, self.stand(&mut seen)).await {
                Ok(Ok(Some(term))) => return term,
                Ok(Err(error)) => tracing::warn!("standing for election: {error}"),
                _ => {}
            }
            sleep(self.duration.min(Duration::from_secs(5)) / 10).await;
        }
    }

    async fn stand(&self, seen: &mut (Option<String>, Instant)) -> kube::Result<Option<Term>> {
        let held = |number| LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.duration.as_secs() as i32),
            lease_transitions: Some(number),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        let Some(mut lease) = self.leases.get_opt(COMPONENT).await? else {
            let metadata = ObjectMeta { name: Some(COMPONENT.into()), ..ObjectMeta::default() };
            let made = self.leases.create(&Default::default(), &Lease { metadata, spec: Some(held(1)) }).await?;
            return Ok(Some(Term::of(&made)));
        };
        if seen.0 != lease.resource_version() {
            *seen = (lease.resource_version(), Instant::now());
        }
        let spec = lease.spec.replace(held(Term::of(&lease).number + 1)).unwrap_or_default();
        let lapsed = seen.1.elapsed().as_secs() >= spec.lease_duration_seconds.unwrap_or(0) as u64;
        if !lapsed && spec.holder_identity.is_some_and(|holder| holder != self.identity) {
            return Ok(None);
        }
        Ok(Some(Term::of(&self.leases.replace(COMPONENT, &Default::default(), &lease).await?)))
    }

    /// Renews the lease, and fails a third of its duration before anyone else may take it.
    pub async fn hold(&self, term: &Term) -> Result<()> {
        let mut renewed = Instant::now();
        loop {
            sleep(self.duration / 10).await;
            let asked = Instant::now();
            match timeout_at(renewed + self.duration * 2 / 3, self.renew(term)).await {
                Ok(Ok(ours)) => {
                    ensure!(ours, "another leader has taken the lease");
                    renewed = asked;
                }
                Ok(Err(error)) if renewed.elapsed() < self.duration * 2 / 3 => {
                    tracing::warn!("renewing the lease: {error}")
                }
                _ => bail!("the lease could not be renewed"),
            }
        }
    }

    async fn renew(&self, term: &Term) -> kube::Result<bool> {
        let Some(mut lease) = self.leases.get_opt(COMPONENT).await?.filter(|lease| Term::of(lease) == *term) else {
            return Ok(false);
        };
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        self.leases.replace(COMPONENT, &Default::default(), &lease).await.map(|_| true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_higher_term_of_the_same_lease_supersedes() {
        let term = Term { lease: "here".into(), number: 9 };
        for (written, later) in
            [("here/10", true), ("here/9", false), ("here/2", false), ("elsewhere/10", false), ("here", false)]
        {
            assert_eq!(term.precedes(&[(TERM.into(), written.into())].into()), later, "{written}");
        }
    }
}
