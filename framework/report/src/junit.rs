//! `junit.xml`.

use anyhow::Result;
use junit_report::{Duration, TestCase, TestSuite};
use volquake_history::Verdict;

use crate::{CaseResult, Report, printable, text::shortened};

const LONGEST_MESSAGE: usize = 400;
const LONGEST_OUTPUT: usize = 16 << 10;

fn case(result: &CaseResult) -> TestCase {
    let (name, details) = (printable(&result.full_name()), printable(&result.details().join("\n")));
    let (time, verdict) = (Duration::seconds_f64(result.seconds), result.judgement.verdict);
    let message = shortened(details.lines().next().unwrap_or_default(), LONGEST_MESSAGE);
    let kind = result
        .judgement
        .findings
        .first()
        .filter(|_| verdict == Verdict::Failed)
        .map_or(verdict.to_string(), |first| first.rule.to_string());
    let mut case = match verdict {
        Verdict::Passed => TestCase::success(&name, time),
        Verdict::Failed => TestCase::failure(&name, time, &kind, &message),
        Verdict::Inconclusive => TestCase::error(&name, time, &kind, &message),
        Verdict::Known | Verdict::Skipped => {
            TestCase::skipped_with_cause(&name, &kind, &format!("{verdict}: {message}"))
        }
    };
    case.time = time;
    case.set_classname("volquake");
    if !details.is_empty() {
        // The library puts this in a CDATA section as it is, so one that would end early is split in two.
        case.set_system_out(&shortened(&details, LONGEST_OUTPUT).replace("]]>", "]]]]><![CDATA[>"));
    }
    case
}

pub(crate) fn render(report: &Report) -> Result<Vec<u8>> {
    let mut suite = TestSuite::new("volquake");
    suite.add_testcases(report.results.iter().map(case));
    let (mut junit, mut xml) = (junit_report::Report::new(), Vec::new());
    junit.add_testsuite(suite);
    junit.write_xml(&mut xml)?;
    Ok(xml)
}
