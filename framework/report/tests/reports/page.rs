//! `report.html` in a real browser.

use std::os::unix::ffi::OsStrExt;

use serde_json::json;
use volquake_history::*;
use volquake_report::*;

use crate::{browser::Browser, story::Story, support::*, text::holding};

fn open(written: &Written, width: u32) -> Browser {
    let browser = Browser::start();
    browser.open(&written.0.path().join(HTML_FILE), width);
    browser
}

fn a_red_run() -> Written {
    Written::with(|folder| {
        let mut lossy = told(folder, "lossy", &lost_writes());
        lossy.about.repeat = Some(format!("volquake run lossy --driver {}.yaml", "long".repeat(40)));
        lossy.measures.failover_seconds = Some(12.34);
        std::fs::write(folder.join("lossy/logs/a.kubelet.log"), "wide".repeat(200)).unwrap();
        let early = told(folder, "early", Story::running().call(Method::NodeUnstageVolume, "a", Code::Ok).write(0, 1));
        let results = [told(folder, "sound", &Story::running()), skipped("unfenced"), lossy, early];
        Report { tested: [("images".into(), "example.org/plugin:1".into())].into(), ..report(&results) }
    })
}

#[test]
fn the_first_screen_says_what_broke_whose_fault_it_is_and_how_to_repeat_it_at_any_width() {
    let written = a_red_run();
    for width in [320, 1400] {
        let browser = open(&written, width);
        let in_view = "shown('h1, .finding, .command').filter(one => one.getBoundingClientRect().bottom < innerHeight)";
        let first_screen = browser.eval(&format!("{in_view}.map(one => one.innerText).join()")).to_string();
        for phrase in ["Failed: 2 of 4", "durability blame: driver", "lost 2 of 3", "volquake run lossy"] {
            assert!(first_screen.contains(phrase), "{phrase} at {width}: {first_screen}");
        }
        let page = browser.eval("document.body.innerText").to_string();
        for phrase in [
            "example.org/plugin:1",
            "untested in 1 scenario fencing: no",
            "2 scenarios failed or did not end",
            "12.3 s",
        ] {
            assert!(page.contains(phrase), "{phrase} at {width}: {page}");
        }
        browser.eval("all('details').forEach(one => one.open = true)");
        assert_eq!(browser.eval("document.documentElement.scrollWidth <= innerWidth"), true, "at {width}");
        assert_eq!(browser.eval("performance.getEntriesByType('resource').length"), 0);
    }
}

#[test]
fn the_timeline_puts_each_event_in_its_lane_and_in_its_order() {
    let browser = open(&a_red_run(), 1200);
    let marks = browser.eval(
        "shown('.scenario:has(#s1) .lane i, .scenario:has(#s1) .flag')
            .sort((a, b) => a.getBoundingClientRect().left - b.getBoundingClientRect().left)
            .map(mark => (mark.closest('.lane')?.firstChild.innerText ?? '') + ' ' + mark.className)",
    );
    let calls = ["cluster call", "a call", "a call", "a call"].into_iter();
    assert_eq!(marks, json!(Vec::from_iter(calls.chain(["a mount", "a acked", "a lost", "a fault", " flag"]))));
    let titles = browser.eval("shown('.lane .lost, .lane .offence').map(mark => mark.title).join()").to_string();
    assert!(titles.contains("2 writes of pod 0, acknowledged and then lost"), "{titles}");
    assert!(titles.contains("NodeUnstageVolume h-data on a: Ok"), "{titles}");

    let passed = browser.post("/element", json!({"using": "css selector", "value": ".passed > summary"}));
    assert_eq!(browser.eval("shown('.passed .timeline').length"), 0);
    let id = passed.as_object().unwrap().values().next().unwrap().as_str().unwrap();
    browser.post(&format!("/element/{id}/click"), json!({}));
    assert_eq!(browser.eval("shown('.passed .timeline').length"), 1);
}

#[test]
fn print_has_every_scenario_and_the_timelines_of_all_failures_but_no_logs() {
    let written = Written::with(|folder| {
        let mut results = Vec::from_iter((0..12).map(|number| told(folder, &format!("case-{number}"), &lost_writes())));
        std::fs::write(folder.join("case-0/logs/a.log"), "text").unwrap();
        results.push(told(folder, "sound", &Story::running()));
        report(&results)
    });
    let browser = open(&written, 700);
    let counts = "['.scenario > summary', '.timeline', '.logs'].map(selector => shown(selector).length)";
    assert_eq!(browser.eval(counts), json!([13, 10, 1]));
    browser.devtools("Emulation.setEmulatedMedia", json!({"media": "print"}));
    assert_eq!(browser.eval(counts), json!([13, 12, 0]));
}

#[test]
fn markup_escapes_and_invalid_bytes_stay_text() {
    let text = "\"'></pre></title></style><script>document.title='run'</script><img src=x id=injected>]]>&lt;\x1b[31m\0\u{202e}";
    let written = Written::with(|folder| {
        let mut story = lost_writes();
        story.add(Event::Step(text.into())).fault(FaultKind::KillPod, text).call(
            Method::NodeStageVolume,
            text,
            Code::Internal,
        );
        story.add(Event::Warning(Warning { reason: text.into(), message: text.into(), ..Warning::default() }));
        let mut report = holding(text);
        report.results.push(told(folder, "logged", &story));
        let name = std::ffi::OsStr::from_bytes(b"<img id=injected>\x1b\xff.log");
        std::fs::write(folder.join("logged/logs").join(name), [b"\xff\xc3(", text.as_bytes()].concat()).unwrap();
        report
    });
    let browser = open(&written, 1200);
    assert_eq!(browser.eval("all('script, img, #injected, a[href^=javascript]').length"), 0);
    for selector in
        ["dd", ".finding span", ".command", ".name", "#gaps p", "#waivers p", ".account td", ".lane b", ".logs pre"]
    {
        let texts = browser.eval(&format!("all('{selector}').map(one => one.textContent).join()"));
        assert!(texts.as_str().unwrap().contains(&printable(text)), "{selector}: {texts}");
    }
    let log = browser.eval("all('.logs details').map(one => one.textContent).join()");
    assert!(log.as_str().unwrap().starts_with("<img id=injected>\\u{1b}\u{fffd}.log\u{fffd}\u{fffd}("), "{log}");
}
