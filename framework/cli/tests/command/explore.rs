//! `volquake explore`.

use crate::support::*;

#[test]
fn a_defect_is_found_and_the_saved_plan_shows_it_again() {
    let bench = Bench::new();
    let explored = bench.run("explore --defect format-on-stage --seed 1 --findings 1 --no-shrink --jobs 1");
    explored.expect(1, &["findings/durability-1.yaml", "pairs of state and fault covered"]);
    bench.run("check volquake-report/durability-1").expect(1, &["durability (blame: driver)"]);
    let replay = "run volquake-report/findings/durability-1.yaml --defect format-on-stage --report-dir again";
    bench.run(replay).expect(1, &["durability (blame: driver)"]);
}
