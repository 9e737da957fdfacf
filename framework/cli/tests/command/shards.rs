//! Shards of a real run.

use volquake_history::Verdict;
use volquake_report::{Report, ReportFolder};

use crate::support::*;

#[test]
#[ignore = "runs `smoke` twice"]
fn three_shards_merged_give_the_verdicts_of_one_whole_run() {
    let (bench, run) = (Bench::new(), "run --defect ack-before-flush");
    bench.run(&format!("{run} --report-dir whole")).expect(1, &[]);
    let shards =
        [1, 2, 3].map(|index| bench.start(&format!("{run} --jobs 1 --shard {index}/3 --report-dir shards/{index}")));
    shards.into_iter().for_each(|shard| println!("{}", Ran::from(shard.wait_with_output().unwrap()).output));
    bench
        .run("report merge shards")
        .expect(1, &["to repeat node-shutdown: ", "run node-shutdown --defect ack-before-flush\n"]);

    let (merged, whole) = (bench.report(), ReportFolder::read(&bench.path("whole")).unwrap());
    let verdicts = |report: &Report| {
        Vec::from_iter(report.results.iter().map(|one| (one.scenario.clone(), one.judgement.verdict)))
    };
    println!("{:?}", verdicts(&merged));
    assert_eq!((verdicts(&merged), &merged.tested), (verdicts(&whole), &whole.tested));
    assert!(merged.count(Verdict::Passed) > 0);
    assert_eq!(bench.read("volquake-report/report.html").matches("class=\"timeline\"").count(), 5);
    bench.run("check volquake-report").expect(1, &[&merged.summary.tally()]);
}
