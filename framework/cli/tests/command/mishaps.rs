//! What goes wrong around a run: signals, full disks, broken downloads and a damaged cache.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    time::Duration,
};

use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use crate::support::*;

/// Runs a script beside a small filesystem at `small`, which only it can see. `$0` is the command.
fn with_small_disk(bench: &Bench, size: &str, script: &str) -> Ran {
    let script = format!("mkdir -p small; mount -t tmpfs -o size={size} small small || exit 99; {script}");
    Ran::of(bench.program("unshare", "--mount --propagation slave sh -c").args([&script, &volquake()]))
}

#[test]
fn a_full_disk_under_the_reports_is_named_and_the_evidence_so_far_stays() {
    let bench = Bench::new();
    let script = r#""$0" run remount --report-dir small/report & run=$!
        for _ in $(seq 3000); do grep -qs acked small/report/remount/history.jsonl && break; sleep 0.1; done
        cat /dev/zero >small/filler 2>/dev/null; wait $run; code=$?; cp -r small/report volquake-report; exit $code"#;
    with_small_disk(&bench, "4m", script).expect(3, &["cannot save the history", "No space left on device"]);
    assert!(bench.runs().is_empty() && !bench.report().results[0].is_finished());
    bench.run("check volquake-report").expect(3, &["stops before the scenario's end"]);
}

#[test]
fn a_full_disk_under_the_cache_is_named_and_keeps_no_half_of_a_package() {
    let (bench, script) = (
        Bench::new(),
        r#"VOLQUAKE_CACHE=small "$0" run; code=$?; find small -size +0 -type f -printf 'left %p'; exit $code"#,
    );
    let ran = with_small_disk(&bench, "1m", script);
    ran.expect(3, &["cannot fill the cache in small", "No space left on device"]);
    assert!(!ran.output.contains("left small") && bench.runs().is_empty(), "{}", ran.output);
}

#[test]
fn a_download_that_breaks_off_or_is_wrong_is_refused_and_a_damaged_cache_is_made_again() {
    let (bench, mirror) = (Bench::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let fetch = || {
        let mut command = bench.program(volquake(), "internal fetch etcd");
        command.env("VOLQUAKE_CACHE", "cache");
        command
    };
    let address = format!("http://{}/channel", mirror.local_addr().unwrap());
    std::thread::spawn(move || {
        for (stream, length) in mirror.incoming().flatten().zip([1000, 4]) {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            write!(&stream, "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\nhalf").unwrap();
        }
    });
    for phrase in ["cannot download etcd-", "is pinned"] {
        Ran::of(fetch().env("VOLQUAKE_CHANNEL", &address).env("NO_PROXY", "127.0.0.1")).expect(3, &[phrase]);
    }

    let program = format!("{}/etcd", Ran::of(&mut fetch()).expect(0, &[]).output.lines().next().unwrap());
    let whole = std::fs::read(&program).unwrap();
    std::fs::write(&program, vec![0; whole.len()]).unwrap();
    Ran::of(&mut fetch()).expect(0, &["is damaged, and will be made again"]);
    assert!(std::fs::read(&program).unwrap() == whole);
}

#[test]
#[ignore = "takes minutes, and needs the machine to itself"]
fn a_signal_at_any_moment_leaves_valid_reports_and_a_clean_host() {
    let (bench, mut random) = (Bench::new(), rand_chacha::ChaCha8Rng::seed_from_u64(8));
    let host = || {
        let look =
            "ls /sys/block; find /sys/fs/cgroup -name 'volquake*' -prune; grep -ls volquake- /proc/[0-9]*/cgroup";
        (Ran::of(bench.program("sh", "-c").arg(look)).output, shared_state(), bench.runs())
    };
    let before = host();
    for kind in [Signal::INT, Signal::KILL].repeat(10) {
        // Most of what a run makes, it makes in its first seconds.
        let moment = Duration::from_secs_f64(random.random_range(0.3..4.5_f64).powi(2));
        let run = bench.start("run node-shutdown frozen-node-wakes");
        std::thread::sleep(moment);
        signal(run.id(), kind);
        let ran = Ran::from(run.wait_with_output().unwrap());
        println!("{kind:?} after {moment:.1?}");
        if kind == Signal::INT {
            ran.expect(3, &["2 inconclusive"]);
            assert_eq!(host(), before);
        }
        eventually("a clean host", 30, || host() == before);
        assert_eq!(bench.report().summary.exit_code, 3);
    }
}
