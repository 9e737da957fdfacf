//! The storage controller: binding, provisioning, reclaiming, protection, attachment and shut-down nodes.
//!
//! It stands in for four controllers of kube-controller-manager. Watches fill a [`view::View`], a pure step turns that
//! into a [`plan::Plan`], and [`live`] carries the plan out.

mod live;
mod model;
mod plan;
mod steps;
#[cfg(test)]
mod tests;
mod view;

pub use live::{Options, run};
