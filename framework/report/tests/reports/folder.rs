//! The report folder.

use volquake_history::*;
use volquake_report::*;

use crate::{story::Story, support::*};

#[test]
fn a_new_run_removes_the_last_ones_files_and_no_others() {
    let folder = tempfile::tempdir().unwrap();
    let mut first = ReportFolder::claim(folder.path()).unwrap();
    first.write(&report(&[case("case", Verdict::Passed)])).unwrap();
    assert!(ReportFolder::claim(folder.path()).err().unwrap().to_string().contains("another run"));
    drop(first);
    std::fs::create_dir(folder.path().join("case")).unwrap();
    let [history, notes] = [HISTORY_FILE, "notes.txt"].map(|name| folder.path().join("case").join(name));
    [&history, &notes].iter().for_each(|file| std::fs::write(file, "x").unwrap());
    drop(ReportFolder::claim(folder.path()).unwrap());
    assert_eq!((history.exists(), notes.exists()), (false, true));

    std::fs::write(folder.path().join(REPORT_FILE), "{\"another\": \"tool\"}").unwrap();
    assert!(ReportFolder::claim(folder.path()).is_err());
    std::fs::remove_file(folder.path().join(REPORT_FILE)).unwrap();
    assert!(
        ReportFolder::claim(folder.path()).err().unwrap().to_string().contains("summary.md that is not Volquake's")
    );
}

#[test]
fn a_report_with_only_the_fields_of_the_first_release_opens() {
    let folder = tempfile::tempdir().unwrap();
    let text = r#"{"format": 1, "seed": 7, "results": [{"scenario": "a", "verdict": "failed", "seconds": 14.2,
        "findings": [{"rule": "in-use", "blame": "driver", "message": "it broke"}]}]}"#;
    std::fs::write(folder.path().join(REPORT_FILE), format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    assert_eq!(ReportFolder::read(folder.path()).unwrap().results, [CaseResult { seconds: 14.2, ..failed("a") }]);
}

#[test]
fn a_history_is_read_once_and_only_when_its_case_has_ended() {
    let place = tempfile::tempdir().unwrap();
    let (mut folder, result) = (ReportFolder::claim(place.path()).unwrap(), told(place.path(), "a", &lost_writes()));
    let mut is_drawn = |result: &CaseResult| {
        folder.write(&report(std::slice::from_ref(result))).unwrap();
        std::fs::read_to_string(place.path().join(HTML_FILE)).unwrap().contains("acknowledged and then lost")
    };
    assert_eq!([is_drawn(&CaseResult::unfinished("a", &[])), is_drawn(&result)], [false, true]);
    std::fs::write(place.path().join("a").join(HISTORY_FILE), "").unwrap();
    assert_eq!([is_drawn(&result), is_drawn(&CaseResult { seconds: 2.0, ..result })], [true, false]);
}

#[test]
fn a_damaged_history_costs_only_its_timeline_and_no_link_or_name_leads_out_of_the_folder() {
    let outside = tempfile::tempdir().unwrap();
    told(outside.path(), "private", &lost_writes());
    std::fs::write(outside.path().join("private/logs/x.log"), "private text").unwrap();
    let written = Written::with(|folder| {
        let damaged = told(folder, "damaged", &lost_writes());
        std::fs::write(folder.join("damaged").join(HISTORY_FILE), "not JSON\n").unwrap();
        std::os::unix::fs::symlink(outside.path().join("private/logs/x.log"), folder.join("damaged/logs/x.log"))
            .unwrap();
        std::os::unix::fs::symlink(outside.path().join("private"), folder.join("linked")).unwrap();
        report(&[damaged, failed("linked"), failed(outside.path().join("private").to_str().unwrap())])
    });
    let page = written.file(HTML_FILE);
    assert!(page.contains("The history cannot be read: line 1") && !page.contains("private text"));
    drop(ReportFolder::claim(written.0.path()).unwrap());
    assert!(outside.path().join("private/logs/x.log").exists());
}

#[test]
fn the_size_of_each_report_is_bounded_whatever_a_case_holds() {
    let written = Written::with(|folder| {
        let mut story = Story::running();
        for slot in 0..10_000 {
            story.write(0, slot).call(Method::NodeExpandVolume, "a", Code::Internal).later();
        }
        let mut result = told(folder, "a", &story);
        result.judgement = Judgement::without_history(Verdict::Inconclusive, "long ".repeat(20_000));
        for number in 0..50 {
            std::fs::write(folder.join(format!("a/logs/{number}.log")), "line\n".repeat(50_000) + "the end").unwrap();
        }
        report(&[result])
    });
    assert!(written.cases()[0][3].len() < 410 && written.file(HTML_FILE).contains("the end"));
    for (name, limit) in [("junit.xml", 10 << 10), ("summary.md", 2 << 10), (HTML_FILE, 700 << 10)] {
        assert!(written.file(name).len() < limit, "{name}: {}", written.file(name).len());
    }
}

#[test]
fn recovery_runs_from_the_end_of_a_fault_to_the_last_thing_that_came_back() {
    let node = |ready| Event::Node(Node { name: "a".into(), ready, ..Node::default() });
    let recovery = |story: &Story| measure(&read_history(story.text().as_bytes()).unwrap()).recovery_seconds;
    let mut story = Story::running();
    story.fault(FaultKind::Freeze, "a").add(node(false)).later();
    assert_eq!(recovery(&story), None);
    story.add(Event::Healed(Fault { kind: FaultKind::Freeze, target: "a".into() })).write(0, 1).write(0, 2);
    assert_eq!(recovery(&story).map(|seconds| (seconds * 10.0).round()), Some(1.0));
    assert_eq!(recovery(story.later().add(node(true))).map(|seconds| (seconds * 10.0).round()), Some(14.0));
}
