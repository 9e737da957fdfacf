//! Checking an ext filesystem that is mounted.

use std::io::ErrorKind;

use anyhow::Result;

use crate::FsCheck;

const ERRORS_LEFT: i32 = 4;
/// The kernel sets this flag for as long as a filesystem with `orphan_file` is mounted, and e2fsck counts it as an error.
const MOUNTED_FLAG: &str = "Feature orphan_present is set but orphan file is clean";

/// Leaves out progress, questions, the summary, and what e2fsck remarks on but would let pass.
fn is_problem(line: &&str) -> bool {
    let starts =
        ["Pass ", "Warning", "Clear?", "Fix?", "Free blocks count wrong (", "Free inodes count wrong (", MOUNTED_FLAG];
    let parts = ["Optimize?", "Filesystem still has errors", "non-contiguous)"];
    !(line.is_empty()
        || starts.iter().any(|start| line.starts_with(start))
        || parts.iter().any(|part| line.contains(part)))
}

/// `e2fsck -n` changes nothing, and shares the device's cache with the mount, so it sees an idle filesystem as it is.
pub(crate) async fn check(device: &str) -> Result<FsCheck> {
    let output = match tokio::process::Command::new("e2fsck").args(["-fn", device]).env("LC_ALL", "C").output().await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(FsCheck::Unsupported),
        output => output?,
    };
    let text = String::from_utf8_lossy(&output.stdout);
    let problems = Vec::from_iter(text.lines().filter(is_problem).take(4));
    Ok(match output.status.code() {
        Some(0) => FsCheck::Clean,
        Some(ERRORS_LEFT) if problems.is_empty() && text.contains(MOUNTED_FLAG) => FsCheck::Clean,
        Some(ERRORS_LEFT) => FsCheck::Errors(problems.join(" ")),
        // Any other code, such as that for a feature too new for this e2fsck, is no verdict.
        _ => FsCheck::Unsupported,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_marks_of_a_mount_are_no_damage_and_hide_none() {
        let image = tempfile::NamedTempFile::new().unwrap();
        let path = image.path().to_str().unwrap();
        let run = |script: &str| {
            assert!(std::process::Command::new("sh").args(["-ec", script, path]).output().unwrap().status.success());
        };
        // Before 1.47, e2fsprogs knows no orphan file.
        run(r#"mkfs.ext4 -F -L data -O orphan_file "$0" 64M || mkfs.ext4 -F "$0" 64M
            debugfs -w -R 'feature orphan_present' "$0"; debugfs -w -R 'ssv free_blocks_count 7' "$0""#);
        assert_eq!(check(path).await.unwrap(), FsCheck::Clean);
        run(r#"debugfs -w -R 'freei <2>' "$0""#);
        assert!(
            matches!(check(path).await.unwrap(), FsCheck::Errors(text) if text.contains("Inode bitmap differences"))
        );
    }
}
