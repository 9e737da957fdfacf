//! A scenario file.

use std::{collections::BTreeSet, path::Path};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use volquake_history::Hazard;

use crate::{
    Capability, Result, Step,
    validate::{self, MAX_STEPS},
    yaml::{Document, Part, Source},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Scenario {
    /// By default, the file's name without its extension.
    #[serde(default)]
    pub name: String,
    pub title: String,
    #[serde(default)]
    pub tags: Vec<String>,
    /// Beyond what the steps imply.
    #[serde(default)]
    pub needs: Vec<Capability>,
    #[serde(default)]
    pub why: String,
    #[serde(default)]
    pub links: Vec<String>,
    #[serde(default)]
    pub known: Option<Hazard>,
    pub steps: Vec<Step>,
}

impl Scenario {
    /// One scenario per document.
    pub fn parse_all(source: &Source) -> Result<Vec<Scenario>> {
        let documents = source.documents()?;
        if documents.is_empty() {
            return Err(crate::InputError(format!("{}: it is empty", source.name)));
        }
        documents.iter().map(|document| Scenario::parse(document, &source.name)).collect()
    }

    fn parse(document: &Document, file: &str) -> Result<Scenario> {
        let mut scenario: Scenario = document.parse()?;
        if scenario.name.is_empty() {
            let stem = Path::new(file).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
            let words: Vec<&str> =
                stem.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
            scenario.name = words.join("-");
        }
        for tag in &mut scenario.tags {
            *tag = tag.trim_matches(['[', ']']).to_owned();
        }
        let places = scenario.unroll().map_err(|(path, message)| document.error(&path, message))?;
        validate::scenario(&scenario).map_err(|(mut path, message)| {
            if let Some(&Part::Index(index)) = path.get(1) {
                path.splice(1..2, places[index].clone());
            }
            document.error(&path, message)
        })?;
        Ok(scenario)
    }

    /// Writes each `each` out. Returns where in the file's steps each step came from.
    fn unroll(&mut self) -> Result<Vec<Vec<Part>>, (Vec<Part>, String)> {
        let mut places = Vec::new();
        for (index, step) in std::mem::take(&mut self.steps).into_iter().enumerate() {
            let Step::Each { count, steps } = step else {
                self.steps.push(step);
                places.push(vec![Part::Index(index)]);
                continue;
            };
            let text = serde_json::to_string(&steps).expect("steps are plain data");
            if count == 0
                || count.saturating_mul(flatten(&steps).len().max(1)) > MAX_STEPS.saturating_sub(self.all_steps().len())
            {
                return Err((
                    vec!["steps".into(), Part::Index(index)],
                    format!("a scenario has from 1 to {MAX_STEPS} steps"),
                ));
            }
            for number in 1..=count {
                let copy = serde_json::from_str::<Vec<Step>>(&text.replace("$n", &number.to_string()));
                self.steps.extend(copy.expect("only the text of names has changed"));
                places.extend(
                    (0..steps.len())
                        .map(|inner| vec![Part::Index(index), "each".into(), "steps".into(), Part::Index(inner)]),
                );
            }
        }
        Ok(places)
    }

    /// As a file, with a step on each line.
    pub fn to_yaml(&self) -> String {
        let mut head = serde_json::to_value(self).expect("a scenario is plain data");
        let filled = |value: &serde_json::Value| {
            !value.is_null() && *value != "" && value.as_array().is_none_or(|all| !all.is_empty())
        };
        let keys =
            ["name", "title", "tags", "needs", "known", "why", "links"].into_iter().map(|key| (key, head[key].take()));
        let lines = keys.filter(|(_, value)| filled(value)).map(|(key, value)| format!("{key}: {value}\n"));
        lines.chain(["steps:\n".into()]).chain(self.steps.iter().map(|step| format!("  - {step}\n"))).collect()
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own.eq_ignore_ascii_case(tag.trim_matches(['[', ']'])))
    }

    /// The name with its tags, as `--focus` and `--skip` see it.
    pub fn full_name(&self) -> String {
        self.tags.iter().fold(self.name.clone(), |name, tag| format!("{name} [{tag}]"))
    }

    /// What the scenario cannot run without.
    pub fn all_needs(&self) -> BTreeSet<Capability> {
        let implied = self.steps.iter().flat_map(Step::needs);
        implied.chain(self.needs.iter().copied()).chain([Capability::Persistence]).collect()
    }

    /// Every step, those inside `if-capable` included.
    pub fn all_steps(&self) -> Vec<&Step> {
        flatten(&self.steps)
    }
}

fn flatten(steps: &[Step]) -> Vec<&Step> {
    steps
        .iter()
        .flat_map(|step| if let Step::IfCapable { steps, .. } = step { flatten(steps) } else { vec![step] })
        .collect()
}
