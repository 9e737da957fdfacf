//! Container images, assembled from local files with no registry and no daemon.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use fs_err as fs;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::host::{find_tool, run};

/// Where the `volquake` command is in every image.
pub const EXECUTABLE: &str = "/bin/volquake";

/// One archive, in the format of `docker save`, that holds both images.
#[derive(Clone, Debug)]
pub struct Images {
    pub archive: PathBuf,
    /// The `volquake` command alone. By default it is the pause container.
    pub agent: String,
    /// The same, with the programs that the reference driver calls.
    pub driver: String,
}

/// The programs, at their paths in an image, with the shared libraries and the loader that they need.
pub(crate) fn with_libraries(programs: BTreeMap<PathBuf, PathBuf>) -> BTreeMap<PathBuf, PathBuf> {
    let mut files = programs.clone();
    for program in programs.values() {
        // `ldd` fails on a static program, which needs nothing.
        let listing = run(Command::new("ldd").arg(program)).unwrap_or_default();
        let libraries = listing.split_whitespace().filter(|word| word.starts_with('/'));
        files.extend(libraries.map(|library| (library.into(), library.into())));
    }
    files
}

fn header(kind: tar::EntryType, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}

/// The `volquake` command with its libraries, as a tar archive, for a node whose own libraries may differ.
///
/// Its `run` script starts the command.
pub(crate) fn bundle(executable: &Path) -> Result<Vec<u8>> {
    let files = with_libraries([(EXECUTABLE.into(), executable.to_owned())].into());
    let flat = files.into_iter().filter_map(|(path, source)| Some((Path::new("/").join(path.file_name()?), source)));
    let mut tar = archive(&flat.collect())?;
    let script = "#!/bin/sh\nhere=${0%/*}\nexec \"$here/ld-linux-x86-64.so.2\" --library-path \"$here\" \"$here/volquake\" \"$@\"\n";
    tar.append_data(&mut header(tar::EntryType::Regular, script.len() as u64), "run", script.as_bytes())?;
    Ok(tar.into_inner()?)
}

fn archive(files: &BTreeMap<PathBuf, PathBuf>) -> Result<tar::Builder<Vec<u8>>> {
    let mut tar = tar::Builder::new(Vec::new());
    let folders: BTreeSet<&Path> = files.keys().flat_map(|path| path.ancestors().skip(1)).collect();
    for folder in folders.into_iter().filter(|folder| folder.parent().is_some()) {
        tar.append_data(&mut header(tar::EntryType::Directory, 0), folder.strip_prefix("/")?, &[][..])?;
    }
    for (path, source) in files {
        let file = fs::File::open(source)?;
        tar.append_data(&mut header(tar::EntryType::Regular, file.metadata()?.len()), path.strip_prefix("/")?, file)?;
    }
    Ok(tar)
}

/// Each image's tag is a hash of its contents, so a node can never run a stale one.
pub fn build(executable: &Path, driver_tools: &[&str], registry: &str, archive: &Path) -> Result<Images> {
    let base = with_libraries([(EXECUTABLE.into(), executable.to_owned())].into());
    let found = |name: &&str| {
        anyhow::Ok((Path::new("/bin").join(name), find_tool(name).with_context(|| format!("no {name}"))?))
    };
    let mut tools = with_libraries(driver_tools.iter().map(found).collect::<Result<_>>()?);
    tools.retain(|path, _| !base.contains_key(path));

    let mut tar = tar::Builder::new(std::io::BufWriter::new(fs::File::create(archive)?));
    let mut add = |contents: &[u8], extension: &str| {
        let digest = hex::encode(Sha256::digest(contents));
        let name = format!("{digest}.{extension}");
        tar.append_data(&mut header(tar::EntryType::Regular, contents.len() as u64), &name, contents)?;
        anyhow::Ok((name, digest))
    };
    let (mut layers, mut digests, mut manifest, mut names) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (repository, files) in [("agent", &base), ("reference-driver", &tools)] {
        let (file, digest) = add(&self::archive(files)?.into_inner()?, "tar")?;
        layers.push(file);
        digests.push(format!("sha256:{digest}"));
        let config = json!({
            "architecture": "amd64",
            "os": "linux",
            "config": {"Entrypoint": [EXECUTABLE], "Cmd": ["internal", "pause"], "Env": ["PATH=/bin"]},
            "rootfs": {"type": "layers", "diff_ids": digests},
        });
        let (file, digest) = add(&serde_json::to_vec(&config)?, "json")?;
        names.push(format!("{registry}/{repository}:{}", &digest[..12]));
        manifest.push(json!({"Config": file, "RepoTags": [names.last()], "Layers": layers}));
    }
    let manifest = serde_json::to_vec(&manifest)?;
    tar.append_data(&mut header(tar::EntryType::Regular, manifest.len() as u64), "manifest.json", manifest.as_slice())?;
    tar.into_inner()?.into_inner()?;
    Ok(Images { archive: archive.to_owned(), agent: names.remove(0), driver: names.remove(0) })
}
