//! The build that tests and benchmarks run.

/// `VOLQUAKE_COMMAND` can name another than Cargo's, such as the release one, which is much quicker under emulation.
pub fn volquake() -> String {
    std::env::var("VOLQUAKE_COMMAND").unwrap_or_else(|_| env!("CARGO_BIN_EXE_volquake").into())
}
