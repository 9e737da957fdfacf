//! Reading loosely typed values, with the file and line in each error.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use serde_json::Value;

use crate::{
    InputError, Result, suggestion,
    yaml::{Document, Part, fold},
};

/// A value of the document. One that is absent is null.
pub(super) struct Field<'a> {
    document: &'a Document,
    warnings: &'a RefCell<Vec<String>>,
    path: Vec<Part>,
    pub value: &'a Value,
}

/// Kubernetes reads YAML 1.1, where these words are booleans too.
fn boolean(value: &Value) -> Option<bool> {
    match value.as_str().map(str::to_lowercase).as_deref() {
        Some("true" | "yes" | "y" | "on") => Some(true),
        Some("false" | "no" | "n" | "off") => Some(false),
        _ => value.as_bool(),
    }
}

impl<'a> Field<'a> {
    pub(super) fn root(document: &'a Document, warnings: &'a RefCell<Vec<String>>) -> Self {
        Field { document, warnings, path: Vec::new(), value: &document.value }
    }

    fn child(&self, key: &str, value: &'a Value) -> Self {
        Field { path: [self.path.as_slice(), &[key.into()]].concat(), value, ..*self }
    }

    fn message(&self, problem: impl std::fmt::Display) -> String {
        let keys: Vec<&str> = self
            .path
            .iter()
            .filter_map(|part| if let Part::Key(key) = part { Some(key.as_str()) } else { None })
            .collect();
        let subject = if keys.is_empty() { "the definition".to_owned() } else { keys.join(".") };
        self.document.locate(&self.path, format!("{subject} {problem}"))
    }

    pub(super) fn error(&self, problem: impl std::fmt::Display) -> InputError {
        InputError(self.message(problem))
    }

    pub(super) fn warn_unknown(&self, key: &str, known: &[&str]) {
        let hint = suggestion(key, known.iter().copied());
        self.warnings
            .borrow_mut()
            .push(self.child(key, self.value).message(format!("is unknown, and is ignored{hint}")));
    }

    pub(super) fn get(&self, key: &str) -> Self {
        let found = self.value.as_object().and_then(|fields| fields.iter().find(|(name, _)| fold(name) == fold(key)));
        self.child(key, found.map_or(&Value::Null, |(_, value)| value))
    }

    /// The fields that we use. Keys that are neither those nor `unused` get a warning.
    pub(super) fn fields<const N: usize>(&self, used: [&str; N], unused: &[&str]) -> Result<[Self; N]> {
        if !self.value.is_null() {
            let (known, mut seen) = ([used.as_slice(), unused].concat(), BTreeSet::new());
            for key in self.value.as_object().ok_or_else(|| self.error("must be a map"))?.keys() {
                if !seen.insert(fold(key)) {
                    return Err(self.error(format!("has the key {key} twice, in two spellings")));
                }
                if !known.iter().any(|name| fold(name) == fold(key)) {
                    self.warn_unknown(key, &known);
                }
            }
        }
        Ok(used.map(|key| self.get(key)))
    }

    pub(super) fn text(&self) -> Result<Option<String>> {
        match self.value {
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
            Value::Number(number) => Ok(Some(number.to_string())),
            _ => Err(self.error("must be text")),
        }
    }

    pub(super) fn flag(&self) -> Result<bool> {
        boolean(self.value).or(self.value.is_null().then_some(false)).ok_or_else(|| self.error("must be true or false"))
    }

    pub(super) fn words(&self) -> Result<Vec<String>> {
        let items = self.value.as_array().map_or(std::slice::from_ref(self.value), Vec::as_slice);
        let word = |value: &'a Value| match value.as_str() {
            Some(word) if self.value.is_array() => Some(Ok(word.to_owned())),
            _ => Field { value, path: self.path.clone(), ..*self }.text().transpose(),
        };
        items.iter().filter_map(word).collect()
    }

    /// The members of a set that is written as a map, a flow set, a list or one name, each with whether it is in.
    pub(super) fn members(&self) -> Result<Vec<(String, bool)>> {
        match self.value {
            Value::Object(fields) => {
                let member = |(name, value): (&String, &'a Value)| {
                    let bare = value.is_null() || value.is_object();
                    Ok((name.clone(), bare || self.child(name, value).flag()?))
                };
                fields.iter().map(member).collect()
            }
            _ => Ok(self.words()?.into_iter().filter(|name| !name.is_empty()).map(|name| (name, true)).collect()),
        }
    }

    pub(super) fn set(&self) -> Result<BTreeSet<String>> {
        Ok(self.members()?.into_iter().filter(|(_, present)| *present).map(|(name, _)| name).collect())
    }

    pub(super) fn bytes(&self) -> Result<Option<u64>> {
        let parse = |text: String| {
            parse_size::parse_size(&text).map_err(|_| self.error(format!("is `{text}`, not a size such as 1Gi")))
        };
        self.text()?.map(parse).transpose()
    }

    pub(super) fn duration(&self) -> Result<Option<Duration>> {
        const LONGEST: Duration = Duration::from_secs(86_400);
        let parse = |text: String| {
            let duration =
                humantime::parse_duration(&text).ok().filter(|duration| !duration.is_zero() && *duration <= LONGEST);
            duration.ok_or_else(|| self.error(format!("is `{text}`, not a duration of up to 24h such as 90s or 5m")))
        };
        self.text()?.map(parse).transpose()
    }
}
