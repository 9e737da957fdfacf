//! The time and memory of commands, as users start them.
//!
//! Arguments choose among `files`, `check`, `volumes` and `all`. The last two need root. It does nothing under `cargo test`.

#[path = "../../history/tests/rules/story.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod story;

#[path = "../tests/command/program.rs"]
mod program;

use std::{
    fs::File,
    io::{BufWriter, Write as _},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use story::{Story, target};
use volquake_history::{Method::*, *};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const WRITES_PER_POD: u32 = 4000;

/// Prints the wall time, and the processor time and peak memory of the command's own process. It must exit 0.
fn measure(what: &str, folder: &Path, arguments: &[&str]) -> Result<()> {
    let (log, started) = (folder.join("log"), Instant::now());
    let mut child = Command::new(program::volquake())
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(File::create(&log)?)
        .spawn()?;
    let (process, mut memory) = (procfs::process::Process::new(child.id() as i32)?, 0);
    while process.stat()?.state != 'Z' {
        memory = process.status()?.vmhwm.unwrap_or(memory);
        std::thread::sleep((started.elapsed() / 100).min(Duration::from_millis(100)));
    }
    let (seconds, stat) = (started.elapsed().as_secs_f64(), process.stat()?);
    let cpu = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
    let said = std::fs::read_to_string(log)?;
    ensure!(child.wait()?.success(), "{what}:\n{said}");
    println!("| {what} | {seconds:.3} s | {cpu:.1} s | {} MiB |", memory >> 10);
    said.lines().filter(|line| arguments[0] == "run" && line.contains("passed")).for_each(|line| eprintln!("{line}"));
    Ok(())
}

/// One volume goes from node to node, with a fault on each. Every pod reads all 4,096 slots, and then writes.
fn write_history(path: &Path, events: usize) -> Result<()> {
    let (mut file, mut story, mut written) = (BufWriter::new(File::create(path)?), Story::new(), 0);
    for (session, node) in ["a", "b"].into_iter().cycle().enumerate() {
        let records = Vec::from_iter(story.disks.get("data").cloned().unwrap_or_default());
        let fault = Fault { kind: FaultKind::StopKubelet, target: node.into() };
        for method in [ControllerPublishVolume, NodeStageVolume, NodePublishVolume] {
            story.call(method, node, Code::Ok);
        }
        let name = session.to_string();
        story.mounts(node, &[target(&name)]).open("data", node).read(session, &records, &[]);
        story.add(Event::Fault(fault.clone())).add(Event::Healed(fault));
        (0..WRITES_PER_POD).for_each(|number| _ = story.write(session, (number + session as u32) % 4096));
        story.add(Event::Pod(Pod { uid: format!("uid-{name}"), name, life: Life::Gone, ..Pod::default() }));
        for method in [NodeUnpublishVolume, NodeUnstageVolume, ControllerUnpublishVolume] {
            story.call(method, node, Code::Ok);
        }
        // The story tells the time by its last entry.
        let told = story.mounts(node, &[]).entries.len() - 1;
        for entry in story.entries.drain(..told) {
            writeln!(file, "{}", serde_json::to_string(&entry)?)?;
        }
        written += told;
        if written >= events {
            break;
        }
    }
    file.write_all(story.text().as_bytes())?;
    Ok(file.flush()?)
}

fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let given = |part: &str| words.iter().any(|word| word == part);
    if !given("--bench") {
        return Ok(());
    }
    let wanted = |part| words.len() == 1 || given(part);
    let place = tempfile::tempdir()?;
    let folder = place.path();
    println!("| Command | Time | Its own processor time | Its peak memory |");
    if wanted("files") {
        let [scenario, driver] = ["scenarios/failover/node-shutdown.yaml", "reference-impl/deploy/definition.yaml"]
            .map(|file| format!("{REPOSITORY}/{file}"));
        measure("`--help`", folder, &["--help"])?;
        measure("`list`", folder, &["list"])?;
        measure("`validate`, a scenario and a driver", folder, &["validate", &scenario, &driver])?;
        measure("`run --suite all --dry-run`", folder, &["run", "--suite=all", "--dry-run"])?;
    }
    for millions in [1, 10].into_iter().filter(|_| wanted("check")) {
        write_history(&folder.join("history.jsonl"), millions * 1_000_000)?;
        measure(&format!("`check`, {millions} million events"), folder, &["check", "history.jsonl"])?;
    }
    for count in [10, 100].into_iter().filter(|_| wanted("volumes")) {
        let each = |step| format!("each: {{count: {count}, steps: [{step}]}}");
        let steps =
            ["claim: {name: v$n}", "start-pod: {name: p$n, volume: v$n, background: true}", "wait: {writes: p$n}"];
        let steps = steps.map(each).join(", ");
        std::fs::write(folder.join("many.yaml"), format!("title: t\nsteps: [{steps}, restart-kubelet: a]"))?;
        measure(&format!("`run`, {count} volumes with a pod each"), folder, &["run", "many.yaml"])?;
    }
    if wanted("all") {
        measure("`run --suite all`", folder, &["run", "--suite=all"])?;
    }
    Ok(())
}
