//! Scenarios and suites are built into the binary, so a new file must cause a rebuild.

fn main() {
    println!("cargo::rerun-if-changed=../../scenarios");
    println!("cargo::rerun-if-changed=../../suites");
}
