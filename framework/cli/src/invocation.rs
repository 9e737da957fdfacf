//! Command lines that repeat this run, or one case of it.

use std::sync::LazyLock;

use clap::{CommandFactory, parser::ValueSource};
use volquake_cluster::remote::quote;

/// The headings of the options that say what to run and what to make of it, as opposed to what is tested.
const NOT_THE_SUBJECT: [&str; 3] = ["Selection", "Running", "Exit code"];

fn line(words: impl IntoIterator<Item = String>) -> String {
    let sudo = std::env::var_os("SUDO_UID").map(|_| "sudo");
    let words = sudo.into_iter().chain(["volquake"]).map(String::from).chain(words);
    Vec::from_iter(words.map(|word| quote(&word))).join(" ")
}

/// The options that say what is tested, as they were typed.
fn subject_options() -> Vec<String> {
    let wanted = |heading: &str| !NOT_THE_SUBJECT.contains(&heading);
    let command = crate::Command::command();
    let matches = command.clone().get_matches();
    let Some((name, given)) = matches.subcommand() else { return Vec::new() };
    let mut words = Vec::new();
    for argument in command.find_subcommand(name).into_iter().flat_map(clap::Command::get_arguments) {
        let id = argument.get_id().as_str();
        let typed = matches!(given.value_source(id), Some(ValueSource::CommandLine | ValueSource::EnvVariable));
        let Some(long) = argument.get_long().filter(|_| typed && argument.get_help_heading().is_some_and(wanted))
        else {
            continue;
        };
        for value in given.get_raw(id).into_iter().flatten().map(|value| value.to_string_lossy()) {
            match (argument.get_action().takes_values(), value.starts_with('-')) {
                (false, _) => words.push(format!("--{long}")),
                (true, true) => words.push(format!("--{long}={value}")),
                (true, false) => words.extend([format!("--{long}"), value.into_owned()]),
            }
        }
    }
    words
}

/// This command line, with the seed that it came to use.
pub fn whole(seed: Option<u64>) -> String {
    let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    line(typed.chain(seed.into_iter().flat_map(|seed| ["--seed".into(), seed.to_string()])))
}

/// A command line that runs something else on the same cluster and driver.
pub fn alike(subcommand: &str, selection: impl IntoIterator<Item = String>) -> String {
    static SUBJECT: LazyLock<Vec<String>> = LazyLock::new(subject_options);
    line([subcommand.to_owned()].into_iter().chain(selection).chain(SUBJECT.clone()))
}
