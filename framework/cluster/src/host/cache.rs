//! Programs that are downloaded once and kept.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use super::{find_tool, run};

const PINS: &str = include_str!("packages.sha256");
/// The file in each entry that lists its files, with the size and modification time that they had when unpacked.
const SEAL: &str = "seal.json";

#[derive(Clone)]
pub struct Cache(PathBuf);

fn pins() -> impl Iterator<Item = (&'static str, &'static str)> {
    PINS.lines().filter_map(|line| line.split_once("  "))
}

impl Cache {
    pub fn open() -> Self {
        Cache(super::own_folder("VOLQUAKE_CACHE", "/var/cache", ".cache"))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// The pinned versions of a package, oldest first.
    pub fn versions(package: &str) -> Vec<&'static str> {
        pins().filter_map(|(_, file)| file.strip_prefix(package)?.strip_prefix('-')?.split('-').next()).collect()
    }

    /// The folder of programs of the pinned package whose file name starts with `name` and a hyphen.
    pub fn package(&self, name: &str) -> Result<PathBuf> {
        let pin = pins().find(|(_, file)| file.starts_with(&format!("{name}-")));
        let (checksum, file) = pin.with_context(|| format!("no package {name} is pinned"))?;
        let entry = self.entry(&format!("{name}-{}", &checksum[..12]), |folder| {
            tracing::info!("downloading {file}");
            let archive = folder.join(file);
            download(file, &archive).with_context(|| format!("cannot download {file} from conda-forge"))?;
            let actual = hex::encode(Sha256::digest(fs::read(&archive)?));
            ensure!(actual == checksum, "the download of {file} has SHA-256 {actual}, but {checksum} is pinned");
            rattler_package_streaming::fs::extract(&archive, folder)?;
            Ok(fs::remove_file(archive)?)
        })?;
        Ok(entry.join("bin"))
    }

    /// A program from the PATH, or else from its pinned package.
    pub fn program(&self, name: &str, package: &str) -> Result<PathBuf> {
        find_tool(name).map_or_else(|| Ok(self.package(package)?.join(name)), Ok)
    }

    /// The distribution's packages, unpacked but not installed. Installing containerd would start a service, and
    /// could displace Docker's. APT checks the packages against the distribution's signed index.
    pub fn debian(&self, packages: &[&str]) -> Result<PathBuf> {
        self.entry(&format!("deb-{}", packages.join("-")), |folder| {
            tracing::info!("downloading the distribution's {}", packages.join(" and "));
            let downloads = tempfile::tempdir_in(folder)?;
            let mut download = Command::new("apt-get");
            run(download.args(["-o", "APT::Sandbox::User=root", "download"]).args(packages).current_dir(&downloads))
                .context("run `apt-get update` and try again")?;
            for package in fs::read_dir(downloads.path())? {
                run(Command::new("dpkg-deb").arg("-x").arg(package?.path()).arg(folder))?;
            }
            Ok(())
        })
    }

    /// The entry's folder. `fill` makes it if it is missing or damaged, and it appears whole or not at all.
    pub fn entry(&self, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        fs::create_dir_all(&self.0)?;
        let entry = fs::canonicalize(&self.0)?.join(name);
        let lock = fs::File::create(entry.with_added_extension("lock"))?;
        lock.file().lock()?;
        if entry.exists() {
            let seal = fs::read(entry.join(SEAL)).ok().and_then(|seal| serde_json::from_slice(&seal).ok());
            if seal == Some(survey(&entry)?) {
                return Ok(entry);
            }
            tracing::warn!("{} is damaged, and will be made again", entry.display());
            super::sweep::remove_tree(&entry)?;
        }
        let partial = entry.with_added_extension("partial");
        super::sweep::remove_tree(&partial)?;
        fs::create_dir(&partial)?;
        let filled = fill(&partial).and_then(|()| {
            fs::write(partial.join(SEAL), serde_json::to_vec(&survey(&partial)?)?)?;
            Ok(fs::rename(&partial, &entry)?)
        });
        super::sweep::remove_tree(&partial)?;
        filled.with_context(|| format!("cannot fill the cache in {}", self.0.display()))?;
        Ok(entry)
    }
}

/// The size and modification time, in whole seconds, of each file.
fn survey(root: &Path) -> Result<BTreeMap<PathBuf, (u64, i64)>> {
    use std::os::unix::fs::MetadataExt;
    let (mut files, mut folders) = (BTreeMap::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let metadata = entry.metadata()?;
            if metadata.is_dir() {
                folders.push(entry.path());
            } else if metadata.is_file() && entry.file_name() != SEAL {
                files.insert(entry.path().strip_prefix(root)?.to_owned(), (metadata.len(), metadata.mtime()));
            }
        }
    }
    Ok(files)
}

fn download(file: &str, to: &Path) -> Result<()> {
    let channel = std::env::var("VOLQUAKE_CHANNEL").unwrap_or_else(|_| "conda-forge".into());
    let channel = Channel::from_str(channel, &ChannelConfig::default_with_root_dir("/".into()))?;
    let agent = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_global(Some(Duration::from_secs(1800)))
        .build()
        .new_agent();
    let response = agent.get(channel.platform_url(Subdir::Linux64).join(file)?.as_str()).call()?;
    std::io::copy(&mut response.into_body().into_reader(), &mut fs::File::create(to)?)?;
    Ok(())
}
