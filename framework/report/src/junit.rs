//! `junit.xml`: a case per scenario, however many rounds it ran.

use anyhow::Result;
use junit_report::{Duration, OffsetDateTime, TestCase, TestResult, TestSuite};
use volquake_history::Verdict;

use crate::{
    Report, Rounds, Standing, printable,
    text::{one_line, shortened},
};

const LONGEST_MESSAGE: usize = 400;
const LONGEST_OUTPUT: usize = 8 << 10;

fn case(report: &Report, rounds: &Rounds) -> TestCase {
    let (worst, standing) = (rounds.worst(&report.gate), rounds.standing());
    let verdict = worst.judgement.verdict;
    // A CI server fails the build on any failure that it reads here, so one that is waived must not be one.
    let waived = verdict == Verdict::Failed && report.gate.waives(worst);
    let first_rule = worst.judgement.findings.first().filter(|_| standing == Standing::Failed && !waived);
    let type_ = match first_rule {
        Some(finding) => finding.rule.to_string(),
        None if waived && standing != Standing::Flaky => "waived".into(),
        None => standing.to_string(),
    };
    let lead = if waived { worst.excused.first().cloned() } else { worst.causes().into_iter().next() };
    let prefix = (standing != Standing::Failed && standing != Standing::Inconclusive).then(|| standing.to_string());
    let message = Vec::from_iter(prefix.into_iter().chain(rounds.disagreement()).chain(lead)).join(": ");
    let message = one_line(&message, LONGEST_MESSAGE);

    let lines = Vec::from_iter(rounds.disagreement().into_iter().chain(worst.details()));
    let mut text = shortened(&printable(&lines.join("\n")), LONGEST_OUTPUT);
    if let Some(command) = report.repeat_of(worst).filter(|_| !matches!(verdict, Verdict::Passed | Verdict::Skipped)) {
        text += &format!("\nrepeat: {}", shortened(&printable(command), LONGEST_OUTPUT));
    }
    // The library puts this in a CDATA section as it is, so one that would end early is split in two.
    let cause = (!text.is_empty()).then(|| text.replace("]]>", "]]]]><![CDATA[>"));

    let time = Duration::milliseconds((rounds.seconds() * 1000.0) as i64);
    let mut case = TestCase::success(&one_line(&rounds.full_name(), LONGEST_MESSAGE), time);
    case.set_classname("volquake");
    // GitLab and Prow show the element's text, and not the case's output.
    match verdict {
        Verdict::Passed => case.system_out = cause,
        Verdict::Failed if !waived => case.result = TestResult::Failure { type_, message, cause },
        Verdict::Inconclusive => case.result = TestResult::Error { type_: verdict.to_string(), message, cause },
        _ => case.result = TestResult::SkippedWithCause { type_, message, cause },
    }
    case
}

pub(crate) fn render(report: &Report) -> Result<Vec<u8>> {
    let mut suite = TestSuite::new("volquake");
    let started = report.started.unwrap_or_else(jiff::Timestamp::now);
    suite.set_timestamp(OffsetDateTime::from_unix_timestamp(started.as_second())?);
    suite.add_testcases(report.scenarios().iter().map(|rounds| case(report, rounds)));
    if !report.cleanup_errors.is_empty() {
        let message = one_line(&report.cleanup_errors.join("; "), LONGEST_OUTPUT);
        let mut case = TestCase::error("volquake-clean-up", Duration::ZERO, "clean-up", &message);
        case.set_classname("volquake");
        suite.add_testcase(case);
    }
    let (mut junit, mut xml) = (junit_report::Report::new(), Vec::new());
    junit.add_testsuite(suite);
    junit.write_xml(&mut xml)?;
    Ok(xml)
}
