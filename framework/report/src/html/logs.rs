//! The ends of a case's logs.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

const MOST_LOGS: usize = 32;
const TAIL_BYTES: u64 = 12 << 10;
/// Less of a log says nothing, so a small share goes to fewer logs.
const SHORTEST: usize = 2 << 10;

pub(super) struct Log {
    pub name: String,
    text: String,
    /// Whether the file has more.
    cut: bool,
}

fn tail(path: &Path) -> std::io::Result<Log> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    let start = file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut bytes)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok(Log { name, text: crate::printable(&String::from_utf8_lossy(&bytes).replace("\r\n", "\n")), cut: start > 0 })
}

/// Those of pods, which are the driver's, come first, and then the kubelets'.
pub(super) fn read(mut files: Vec<PathBuf>) -> Vec<Log> {
    files.sort_by_cached_key(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        (["pods", "kubelet", "controller"].map(|word| !name.contains(word)), name)
    });
    files.iter().take(MOST_LOGS).filter_map(|file| tail(file).ok()).collect()
}

/// The names and the last lines of the logs, in about `share` bytes.
pub(super) fn excerpts<'a>(logs: &'a [Log], share: &usize) -> Vec<(&'a str, &'a str)> {
    let each = (share / logs.len().max(1)).max(SHORTEST);
    let excerpt = |log: &'a Log| {
        let start = log.text.ceil_char_boundary(log.text.len().saturating_sub(each));
        let (text, cut) = (log.text[start..].trim_end(), log.cut || start > 0);
        (log.name.as_str(), text.split_once('\n').filter(|_| cut).map_or(text, |(_, whole_lines)| whole_lines))
    };
    logs.iter().take((share / each).max(1)).map(excerpt).collect()
}
