//! The steps against a model of the API server: a row for each state, each crash point, and random interleavings.

mod interleaving;
mod process;
mod states;
mod world;

use process::Process;
use world::*;

use super::{model::*, plan::*, steps::*};
