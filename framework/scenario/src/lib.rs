//! Scenario, suite and driver definition files.

mod capability;
mod driver;
mod scenario;
mod selection;
mod shard;
mod step;
mod validate;
pub mod yaml;

pub use capability::Capability;
pub use driver::*;
pub use scenario::Scenario;
pub use selection::{Selection, Suite};
pub use shard::Shard;
pub use step::*;

/// A fault in something that the user wrote. The message names the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct InputError(pub String);

pub type Result<T, E = InputError> = std::result::Result<T, E>;

/// "; did you mean `x`?" if one of `known` is close to `word`, and otherwise nothing.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&yaml::fold(word), &yaml::fold(name));
    let best = known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    best.filter(|name| likeness(name) >= 0.6).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}
