//! When to give up on booting a driver.

use parking_lot::Mutex;
use tokio::sync::RwLock;

/// A driver that has booted before is given up on after this many failures in a row.
const MOST_FAILURES: usize = 3;

/// How each boot of each driver has ended. `K` names the driver.
pub(crate) struct Boots<K> {
    errors: Mutex<Vec<(K, Option<String>)>>,
    /// Each boot that is under way reads it.
    under_way: RwLock<()>,
}

impl<K> Default for Boots<K> {
    fn default() -> Self {
        Boots { errors: Mutex::default(), under_way: RwLock::default() }
    }
}

impl<K: PartialEq> Boots<K> {
    pub(crate) async fn record<T>(
        &self,
        driver: K,
        boot: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let _under_way = self.under_way.read().await;
        let booted = boot.await;
        self.errors.lock().push((driver, booted.as_ref().err().map(|error| format!("{error:#}"))));
        booted
    }

    /// The last error, if no boot should be tried again. One that is under way may yet succeed, so it waits for those.
    pub(crate) async fn hopeless(&self, driver: &K) -> Option<String> {
        let last_error = || {
            let all = self.errors.lock();
            let own = all.iter().rev().filter(|(booted, _)| booted == driver);
            let mut newest = own.take(MOST_FAILURES).map(|(_, error)| error);
            newest.next()?.clone().filter(|_| newest.all(Option::is_some))
        };
        last_error()?;
        drop(self.under_way.write().await);
        last_error()
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[tokio::test]
    async fn a_driver_is_given_up_on_if_it_never_booted_or_failed_three_times_in_a_row() {
        for (ends, hopeless) in
            [("", false), ("x", true), ("xo", false), ("oxx", false), ("oxxx", true), ("oxxox", false)]
        {
            let boots = Boots::default();
            for end in ends.chars() {
                let _ = boots.record("a", async { if end == 'o' { Ok(()) } else { Err(anyhow!("no")) } }).await;
            }
            assert_eq!((boots.hopeless(&"a").await.is_some(), boots.hopeless(&"b").await), (hopeless, None), "{ends}");
        }
    }

    #[tokio::test]
    async fn a_first_failure_does_not_decide_while_another_boot_is_under_way() {
        let boots = Boots::default();
        let slow = boots.record("a", async {
            tokio::task::yield_now().await;
            Ok(())
        });
        let failing = async {
            let _ = boots.record::<()>("a", async { Err(anyhow!("no")) }).await;
            boots.hopeless(&"a").await
        };
        assert_eq!(tokio::join!(slow, failing).1, None);
    }
}
