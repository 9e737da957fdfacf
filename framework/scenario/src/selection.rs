//! The built-in scenarios and suites, and choosing among them and the user's files.

use std::path::Path;

use include_dir::{Dir, include_dir};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    InputError, Result, Scenario, suggestion,
    yaml::{self, Part, Source},
};

static SCENARIOS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../scenarios");
static SUITES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../suites");
const MAX_SUITE_DEPTH: usize = 8;
const MAX_SUITES: usize = 200;

/// A named selection.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Suite {
    #[serde(default)]
    pub title: String,
    /// Other suites, by name or by a path relative to this file.
    #[serde(default)]
    suites: Vec<String>,
    /// By name or by a path relative to this file.
    #[serde(default)]
    scenarios: Vec<String>,
    /// Adds every built-in scenario that has one of these tags.
    #[serde(default)]
    tags: Vec<String>,
    /// Leaves out every scenario that has one of these tags.
    #[serde(default)]
    skip_tags: Vec<String>,
}

fn built_in(folder: &'static Dir) -> Vec<Source> {
    let files = folder.files().filter(|file| yaml::has_extension(file.path()));
    let here = files.map(|file| Source::new(&file.path().to_string_lossy(), file.contents_utf8().unwrap_or_default()));
    here.chain(folder.dirs().flat_map(built_in)).collect()
}

fn stem(source: &Source) -> &str {
    Path::new(&*source.name).file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

/// The built-in file of that name, or else the file at that path.
fn find(kind: &str, folder: &'static Dir, name: &str, base: &Path) -> Result<Source> {
    let known = built_in(folder);
    if let Some(source) = known.iter().find(|source| stem(source).eq_ignore_ascii_case(name)) {
        return Ok(source.clone());
    }
    let path = base.join(name);
    if path.is_file() || name.contains('/') || yaml::has_extension(&path) {
        return Source::read(&path);
    }
    let hint = match suggestion(name, known.iter().map(stem)) {
        hint if !hint.is_empty() => hint,
        _ if kind == "suite" => format!("; the suites are {}", Vec::from_iter(known.iter().map(stem)).join(", ")),
        _ => "; `volquake list` shows the names".into(),
    };
    Err(InputError(format!("there is no {kind} named `{name}`{hint}")))
}

impl Scenario {
    /// The file of a built-in scenario, or the one at that path.
    pub fn source(name: &str) -> Result<Source> {
        find("scenario", &SCENARIOS, name, Path::new(""))
    }

    pub fn built_in() -> Result<Vec<Scenario>> {
        Ok(built_in(&SCENARIOS).iter().map(Scenario::parse_all).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Suite {
    /// The scenarios of a suite file.
    pub fn expand(source: &Source) -> Result<Vec<Scenario>> {
        Suite::expand_within(source, 0, &mut 0)
    }

    fn expand_within(source: &Source, depth: usize, opened: &mut usize) -> Result<Vec<Scenario>> {
        *opened += 1;
        let base = Path::new(&*source.name).parent().unwrap_or(Path::new(""));
        let mut all = Vec::new();
        for document in source.documents()? {
            if depth > MAX_SUITE_DEPTH || *opened > MAX_SUITES {
                let message = format!(
                    "suites include each other in a circle, or more than {MAX_SUITE_DEPTH} deep or {MAX_SUITES} in all"
                );
                return Err(document.error(&["suites".into()], message));
            }
            let suite: Suite = document.parse()?;
            let at = |key: &str, index, error: &dyn std::fmt::Display| {
                document.error(&[key.into(), Part::Index(index)], error)
            };
            let mut scenarios = Vec::new();
            for (index, name) in suite.suites.iter().enumerate() {
                let included = find("suite", &SUITES, name, base).map_err(|error| at("suites", index, &error))?;
                scenarios.extend(Suite::expand_within(&included, depth + 1, opened)?);
            }
            for (index, name) in suite.scenarios.iter().enumerate() {
                let listed =
                    find("scenario", &SCENARIOS, name, base).map_err(|error| at("scenarios", index, &error))?;
                scenarios.extend(Scenario::parse_all(&listed)?);
            }
            for (index, tag) in suite.tags.iter().enumerate() {
                let tagged: Vec<_> =
                    Scenario::built_in()?.into_iter().filter(|scenario| scenario.has_tag(tag)).collect();
                if tagged.is_empty() {
                    return Err(at("tags", index, &format!("no built-in scenario has the tag `{tag}`")));
                }
                scenarios.extend(tagged);
            }
            all.extend(
                scenarios.into_iter().filter(|scenario| !suite.skip_tags.iter().any(|tag| scenario.has_tag(tag))),
            );
        }
        match all.is_empty() {
            true => Err(InputError(format!("{}: the suite selects no scenario", source.name))),
            false => distinct(all),
        }
    }
}

/// Drops repeats. Two different scenarios cannot share a name, since it names their results.
fn distinct(scenarios: Vec<Scenario>) -> Result<Vec<Scenario>> {
    let mut places = std::collections::HashMap::new();
    let mut kept: Vec<Scenario> = Vec::new();
    for scenario in scenarios {
        let place = *places.entry(scenario.name.clone()).or_insert(kept.len());
        match kept.get(place) {
            None => kept.push(scenario),
            Some(first) if *first == scenario => {}
            Some(_) => {
                return Err(InputError(format!(
                    "two different scenarios are named `{}`; give one a `name`",
                    scenario.name
                )));
            }
        }
    }
    Ok(kept)
}

#[derive(Debug, Default)]
pub struct Selection {
    /// Names or files.
    pub scenarios: Vec<String>,
    pub suites: Vec<String>,
    pub focus: Option<Regex>,
    pub skip: Option<Regex>,
}

impl Selection {
    /// With no scenario or suite named, `focus` chooses among all the built-in scenarios. With no `focus` either,
    /// the selection starts from the suite `default`, or from all of them.
    pub fn resolve(&self, default: Option<&str>) -> Result<Vec<Scenario>> {
        let suite = |name: &str| Suite::expand(&find("suite", &SUITES, name, Path::new(""))?);
        let mut scenarios = Vec::new();
        for name in &self.scenarios {
            scenarios.extend(Scenario::parse_all(&Scenario::source(name)?)?);
        }
        for name in &self.suites {
            scenarios.extend(suite(name)?);
        }
        if scenarios.is_empty() {
            scenarios = default.filter(|_| self.focus.is_none()).map_or_else(Scenario::built_in, suite)?;
        }
        let matches = |pattern: &Regex, scenario: &Scenario| pattern.is_match(&scenario.full_name());
        scenarios.retain(|scenario| self.focus.as_ref().is_none_or(|focus| matches(focus, scenario)));
        scenarios.retain(|scenario| !self.skip.as_ref().is_some_and(|skip| matches(skip, scenario)));
        if scenarios.is_empty() {
            return Err(InputError(
                "--focus and --skip leave no scenario; `volquake list` shows the names and tags".into(),
            ));
        }
        distinct(scenarios)
    }
}
