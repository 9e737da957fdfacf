//! Other programs' text stays text, as independent parsers read it back.

use proptest::prelude::*;
use pulldown_cmark::{Event, Options, Parser, Tag};
use volquake_history::Verdict;
use volquake_report::*;

use crate::support::*;

const HOSTILE: &str = r#"(\]\]>|<a href="x">|</td>|<!--|&amp;|\x1b\[31m|\x00|\u{ffff}|\u{202e}|\r|\n|\n\n# |\||```|\*\*|\[a\]\(b\)|!\[|~~|\$x\$|1\. |- |---|    |\\|'|.){1,10}"#;

/// A report with the text wherever a user or a driver can put some.
pub fn holding(text: &str) -> Report {
    let mut result = CaseResult { tags: vec![text.into()], ..failed(&format!("x{text}x")) };
    (result.judgement.reason, result.judgement.findings[0].message) = (Some(format!("{text}.")), text.into());
    let links = vec![format!("javascript:{text}"), format!("https://example.org/{text}")];
    result.about =
        About { title: text.into(), why: text.into(), links, repeat: Some(format!("volquake {text}.")), known: None };
    let mut gap = skipped("gap");
    gap.judgement.lacks[0].reason = text.into();
    let mut gate = waiving(Gate::default(), "{scenario: gap, reason: r, expires: 2030-06-15}");
    gate.waivers[0].reason = text.into();
    Report {
        tested: [("driver".into(), text.into())].into(),
        notes: vec![text.into()],
        cleanup_errors: vec![text.into()],
        ..gated(&gate, &[result, gap])
    }
}

/// The kinds of the elements, in order, and all the text.
fn markdown(written: &Written) -> (Vec<String>, String) {
    let (source, mut shape, mut text) = (written.file("summary.md"), Vec::new(), String::new());
    for event in Parser::new_ext(&source, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match event {
            Event::Text(words) => text += &words,
            Event::Start(Tag::CodeBlock(_)) => shape.push("code".into()),
            other => shape.push(format!("{other:?}")),
        }
    }
    (shape, text)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, ..quick() })]

    #[test]
    fn any_text_stays_text_in_json_junit_and_markdown(text in HOSTILE) {
        let (report, shown) = (holding(&text), printable(&text));
        let (written, flat) = (Written::new(&report), shown.replace(['\n', '\t'], " "));
        prop_assert_eq!(ReportFolder::read(written.0.path()).unwrap().results, report.results);

        let expected = [format!("x{flat}x [{flat}]"), "failure".into(), "in-use".into(), format!("{flat}.")];
        prop_assert_eq!(&written.cases()[0], &expected);
        let xml = written.file("junit.xml");
        let document = roxmltree::Document::parse(&xml).unwrap();
        let body = document.descendants().find(|node| node.has_tag_name("failure")).unwrap().text().unwrap();
        prop_assert_eq!(body, format!("{shown}.\nin-use (blame: driver): {shown}\nrepeat: volquake {shown}."));

        let (shape, words) = markdown(&written);
        prop_assert_eq!(shape, markdown(&Written::new(&holding("plain"))).0, "{}", written.file("summary.md"));
        prop_assert!(words.contains(&format!("failed: x{flat}x")) && words.contains(flat.trim()), "{}", words);
        for name in ["junit.xml", "summary.md", HTML_FILE] {
            prop_assert!(!written.file(name).contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        }
    }
}

#[test]
fn junitparser_reads_each_verdict_and_the_totals() {
    let script = "import sys, junitparser
for suite in junitparser.JUnitXml.fromfile(sys.argv[1]):
    print(suite.tests, suite.failures, suite.errors)
    for case in suite:
        print(case.classname, case.name, case.time, [(type(one).__name__, one.message) for one in case.result])";
    let passed = CaseResult { tags: vec!["Disruptive".into()], seconds: 1.23456, ..case("a", Verdict::Passed) };
    let mut known = case("c", Verdict::Known);
    known.judgement.reason = Some("a <hazard> ]]>".into());
    let written = Written::new(&report(&[passed, failed("b"), known, skipped("d"), CaseResult::unfinished("e", &[])]));
    // The distribution's own Python is the one that has its python3-junitparser.
    let mut python = std::process::Command::new("/usr/bin/python3");
    let output = python.args(["-c", script]).arg(written.0.path().join("junit.xml")).output().unwrap();
    let expected = "5 1 1
volquake a [Disruptive] 1.234 []
volquake b 0.0 [('Failure', 'in-use (blame: driver): it broke')]
volquake c 0.0 [('Skipped', 'known: a <hazard> ]]>')]
volquake d 0.0 [('Skipped', 'skipped: needs fencing: no')]
volquake e 0.0 [('Error', 'the run stopped before this scenario ended')]
";
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{}", String::from_utf8_lossy(&output.stderr));
}
