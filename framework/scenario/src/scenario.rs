//! A scenario file.

use std::{collections::BTreeSet, path::Path};

use serde::{Deserialize, Serialize};
use volquake_history::Hazard;

use crate::{
    Capability, Result, Step, validate,
    yaml::{Document, Source},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
        validate::scenario(&scenario).map_err(|(path, message)| document.error(&path, message))?;
        Ok(scenario)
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
        fn flatten(steps: &[Step]) -> Vec<&Step> {
            steps
                .iter()
                .flat_map(|step| if let Step::IfCapable { steps, .. } = step { flatten(steps) } else { vec![step] })
                .collect()
        }
        flatten(&self.steps)
    }
}
