//! How the time of one decision grows with the number of pods.

use anyhow::Result;

use crate::process::Run;
use crate::simulate::optimised_test;

pub fn run() -> Result<()> {
    optimised_test("decision_time_scales").run()
}
