//! How long the largest reports take to write, and to open in Chromium. It fails if one takes more than 3 s to open.

#[path = "../tests/reports/browser.rs"]
mod browser;
#[path = "../../history/tests/rules/story.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod story;
#[path = "../tests/reports/support.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod support;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use story::Story;
use support::*;
use volquake_history::*;
use volquake_report::*;

const LIMIT: Duration = Duration::from_secs(3);

/// A scenario that loses writes, with a failing call and a step after every so many of them.
fn story(events: usize, writes_per_call: u32) -> Story {
    let mut story = Story::running();
    while story.entries.len() < events {
        (0..writes_per_call).for_each(|slot| _ = story.write(0, slot));
        story.call(Method::NodeExpandVolume, "a", Code::Internal).later();
    }
    story.fault(FaultKind::PowerOff, "a").open("data", "b").read(1, &[], &[]);
    story
}

fn many_scenarios(folder: &Path) -> Vec<CaseResult> {
    let (story, log) = (story(1000, 25), "I0102 15:04:05.000000 1 file.go:1] \"a line of a log\"\n".repeat(400));
    let fail = |name: String| {
        let result = told(folder, &name, &story);
        (0..15).for_each(|number| std::fs::write(folder.join(format!("{name}/logs/{number}.log")), &log).unwrap());
        result
    };
    (0..500).map(|number| fail(format!("scenario-{number}"))).collect()
}

fn measure(what: &str, make: fn(&Path) -> Vec<CaseResult>) {
    let place = tempfile::tempdir().unwrap();
    let (mut folder, report) = (ReportFolder::claim(place.path()).unwrap(), report(&make(place.path())));
    let [first, again] = [(); 2].map(|()| {
        let started = Instant::now();
        folder.write(&report).unwrap();
        started.elapsed()
    });
    let page = place.path().join(HTML_FILE);
    let mut times = [(); 5].map(|()| {
        let (browser, started) = (browser::Browser::start(), Instant::now());
        browser.open(&page, 1280);
        let time = started.elapsed();
        assert_eq!(browser.eval("all('.timeline').length"), report.results.len());
        time
    });
    times.sort();
    let size = page.metadata().unwrap().len() >> 10;
    println!(
        "{what}: {size} KiB, written in {first:.2?} and again in {again:.2?}; opens in {:.2?}, at worst {:.2?}",
        times[2], times[4]
    );
    assert!(times[4] < LIMIT);
}

fn main() {
    measure("500 failed scenarios", many_scenarios);
    measure("a history of a million events", |folder| vec![told(folder, "long", &story(1_000_000, 1000))]);
}
