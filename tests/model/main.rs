//! Properties of models, their predictions and their files, on random trees.

mod encoding;
mod file;
mod generate;
mod predict;
mod summaries;

use proptest::test_runner::{Config, RngSeed};

fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}
