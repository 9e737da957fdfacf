//! A guest's power, through QEMU's monitor.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::net::UnixStream;
use volquake_agent::Wire;

use crate::remote::{Power, Switch};

/// The folder of the monitors' sockets.
pub(super) struct Monitors(pub PathBuf);

#[async_trait]
impl Power for Monitors {
    /// A guest that is stopped and reset has lost its memory, and sends nothing until it boots again.
    async fn switch(&self, node: &str, switch: Switch) -> Result<()> {
        let commands: &[&str] = match switch {
            Switch::Off => &["stop", "system_reset"],
            Switch::Freeze => &["stop"],
            Switch::On | Switch::Thaw => &["cont"],
        };
        let mut monitor = Wire::new(UnixStream::connect(self.0.join(format!("{node}.qmp"))).await?);
        for command in ["qmp_capabilities"].iter().chain(commands) {
            monitor.send(&json!({"execute": command})).await?;
            // The greeting and events come in between.
            loop {
                match monitor.receive::<Value>().await? {
                    answer if answer.get("return").is_some() => break,
                    answer if answer.get("error").is_some() => {
                        bail!("QEMU refused {command}: {}", answer["error"]["desc"])
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }
}

/// For the power commands in a guest's inventory.
pub async fn switch_guest(monitors: &Path, node: &str, on: bool) -> Result<()> {
    Monitors(monitors.into()).switch(node, if on { Switch::On } else { Switch::Off }).await
}
