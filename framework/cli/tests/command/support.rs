//! Running the command in a folder of its own.

use std::{
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use volquake_history::Verdict;
use volquake_report::{Report, ReportFolder};

pub use crate::program::volquake;

pub const CI: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../ci");

/// The working folder, which also holds the state of the runs.
pub struct Bench(tempfile::TempDir);

pub struct Ran {
    pub code: i32,
    pub output: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        Ran::from(command.output().unwrap())
    }

    /// Asserts the exit code, and that the output has each of the phrases.
    #[track_caller]
    pub fn expect(&self, code: i32, phrases: &[&str]) -> &Self {
        let missing: Vec<_> = phrases.iter().filter(|phrase| !self.output.contains(**phrase)).collect();
        assert!(
            self.code == code && missing.is_empty(),
            "exit code {}, missing {missing:?}:\n{}",
            self.code,
            self.output
        );
        self
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Ran {
        Ran {
            code: output.status.code().unwrap_or(-1),
            output: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        }
    }
}

impl Bench {
    pub fn new() -> Self {
        // Machines run programs from here, which `/tmp` may not allow.
        Bench(tempfile::tempdir_in("/var/tmp").unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(&self.0).env("VOLQUAKE_STATE", self.path("state"));
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.program(volquake(), arguments))
    }

    pub fn start(&self, arguments: &str) -> Child {
        self.program(volquake(), arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    pub fn report(&self) -> Report {
        ReportFolder::read(&self.path("volquake-report")).unwrap()
    }

    /// Asserts the verdicts that `smoke` must give on every provider.
    #[track_caller]
    pub fn smoke(&self, options: &str) -> Ran {
        let ran = self.run(&format!("run {options}"));
        ran.expect(0, &["known migration-delete-policy"]);
        assert_eq!(self.report().count(Verdict::Passed), 4, "{}", ran.output);
        println!("{}", ran.output);
        ran
    }

    /// Waits until a scenario's history has this text.
    pub fn await_history(&self, report: &str, scenario: &str, text: &str) {
        let file = self.path(report).join(scenario).join("history.jsonl");
        eventually(text, 300, || std::fs::read_to_string(&file).is_ok_and(|history| history.contains(text)));
    }

    /// The folders of the runs that exist.
    pub fn runs(&self) -> Vec<PathBuf> {
        std::fs::read_dir(self.path("state")).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }

    /// Boots a cluster with no driver, and returns its kubeconfig. It goes with the bench.
    pub fn cluster_up(&self, options: &str) -> PathBuf {
        let ran = self.run(&format!("cluster up --driver none {options}"));
        ran.expect(0, &[]).output.lines().find_map(|line| line.strip_prefix("export KUBECONFIG=")).unwrap().into()
    }

    /// Kills a run and its guard at once, as the loss of its machine would.
    pub fn kill_with_guard(&self, run: &mut Child, folder: &Path) {
        signal(
            std::fs::read_to_string(folder.join("guard.pid")).unwrap().parse().unwrap(),
            rustix::process::Signal::KILL,
        );
        run.kill().unwrap();
        run.wait().unwrap();
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        for run in self.runs() {
            self.run(&format!("cluster down {}", run.to_string_lossy().rsplit('-').next().unwrap()));
        }
        self.run("cleanup");
    }
}

pub fn signal(pid: u32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

#[track_caller]
pub fn eventually(what: &str, seconds: u64, test: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    while !test() {
        assert!(Instant::now() < deadline, "waited {seconds} s for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// The five defects of the headline scenarios.
pub const HEADLINE_DEFECTS: &str =
    "sweep-crosses-subpath reclaim-while-in-use ignore-retain no-fencing ack-before-flush";

/// What a run could change for the whole host, and must not.
pub fn shared_state() -> Vec<String> {
    let settings = [
        "vm/overcommit_memory",
        "kernel/panic",
        "kernel/panic_on_oops",
        "kernel/keys/root_maxkeys",
        "net/ipv4/ip_forward",
    ];
    let settings = settings.map(|name| std::fs::read_to_string(Path::new("/proc/sys").join(name)).unwrap_or_default());
    let commands = ["nft --stateless list ruleset", "ip -brief link", "ip route", "ip netns", "findmnt --raw"];
    settings.into_iter().chain(commands.map(|line| Ran::of(Command::new("sh").args(["-c", line])).output)).collect()
}
