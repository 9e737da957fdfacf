//! Reading YAML and JSON. This is the only module that knows the YAML library.

mod walk;

use std::{io::Read, path::Path, rc::Rc};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{InputError, Result, suggestion};

pub const MAX_BYTES: u64 = 1 << 20;
pub const MAX_MANIFEST_BYTES: u64 = 32 << 20;
/// The parser's time grows with the square of bracket nesting, so that is checked before it runs.
const MAX_BRACKETS: usize = 1000;
/// The most that a file may hold once aliases are expanded: one for each value, and one for each 16 bytes of text.
const MAX_WEIGHT: usize = 4_000_000;

/// A step on the way from a document's root to a value.
#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Key(String),
    Index(usize),
}

impl From<&str> for Part {
    fn from(key: &str) -> Self {
        Part::Key(key.to_owned())
    }
}

/// A key with its letter case and word separators removed.
pub fn fold(key: &str) -> String {
    key.chars().filter(|c| !matches!(c, '-' | '_')).flat_map(char::to_lowercase).collect()
}

pub fn has_extension(path: &Path) -> bool {
    path.extension().is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}

#[derive(Clone)]
pub struct Source {
    pub name: Rc<str>,
    pub text: Rc<str>,
}

/// One document of a file, with anchors and merge keys resolved.
pub struct Document {
    pub value: Value,
    source: Source,
    index: usize,
}

/// Resolves `<<` keys from the inside out, since `apply_merge` alone leaves those of the maps that it merges in.
fn merge(tree: &mut serde_yaml::Value) -> Result<(), serde_yaml::Error> {
    match tree {
        serde_yaml::Value::Mapping(map) => map.values_mut().try_for_each(merge)?,
        serde_yaml::Value::Sequence(items) => items.iter_mut().try_for_each(merge)?,
        serde_yaml::Value::Tagged(tagged) => merge(&mut tagged.value)?,
        _ => {}
    }
    if tree.get("<<").is_some() { tree.apply_merge() } else { Ok(()) }
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        Source { name: name.into(), text: text.trim_start_matches('\u{feff}').into() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        Source::read_up_to(path, MAX_BYTES)
    }

    pub fn read_up_to(path: &Path, limit: u64) -> Result<Self> {
        let (name, mut bytes) = (path.display().to_string(), Vec::new());
        let read = std::fs::File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
        if read.map_err(|error| InputError(format!("{name}: {error}")))? as u64 > limit {
            return Err(InputError(format!("{name}: it is larger than the limit of {} MiB", limit >> 20)));
        }
        let text =
            str::from_utf8(&bytes).map_err(|error| InputError(format!("{name}: it is not UTF-8 text: {error}")))?;
        Ok(Source::new(&name, text))
    }

    /// The documents that are not empty.
    pub fn documents(&self) -> Result<Vec<Document>> {
        let nest = |depth: &mut usize, byte| {
            *depth = (*depth + usize::from(matches!(byte, b'[' | b'{')))
                .saturating_sub(usize::from(matches!(byte, b']' | b'}')));
            Some(*depth)
        };
        if self.text.bytes().scan(0, nest).any(|depth| depth > MAX_BRACKETS) {
            return Err(InputError(format!("{}: brackets are nested past the limit of {MAX_BRACKETS}", self.name)));
        }
        let mut budget = MAX_WEIGHT;
        for document in serde_yaml::Deserializer::from_str(&self.text) {
            walk::weigh(document, &mut budget).map_err(|error| self.syntax(&error))?;
        }
        let mut documents = Vec::new();
        for (index, document) in serde_yaml::Deserializer::from_str(&self.text).enumerate() {
            let mut tree = serde_yaml::Value::deserialize(document).map_err(|error| self.syntax(&error))?;
            merge(&mut tree).map_err(|error| self.syntax(&error))?;
            let value = serde_json::to_value(tree).map_err(|error| InputError(format!("{}: {error}", self.name)))?;
            documents.extend((!value.is_null()).then(|| Document { value, source: self.clone(), index }));
        }
        Ok(documents)
    }

    pub fn only_document(&self) -> Result<Document> {
        let documents = <[Document; 1]>::try_from(self.documents()?);
        let [only] = documents
            .map_err(|all| InputError(format!("{}: it has {} documents, but must have one", self.name, all.len())))?;
        Ok(only)
    }

    /// The Kubernetes objects in the file, with lists flattened.
    pub fn objects(&self) -> Result<Vec<Value>> {
        let mut objects = Vec::new();
        for mut document in self.documents()? {
            read_octal_modes(&mut document.value);
            let is_list = document.value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
            let items = document.value["items"].as_array().filter(|_| is_list);
            for object in items.map_or(std::slice::from_ref(&document.value), Vec::as_slice) {
                if !(object["apiVersion"].is_string()
                    && object["kind"].is_string()
                    && object["metadata"]["name"].is_string())
                {
                    return Err(document.error(&[], "a Kubernetes object needs apiVersion, kind and metadata.name"));
                }
                objects.push(object.clone());
            }
        }
        Ok(objects)
    }

    fn syntax(&self, error: &serde_yaml::Error) -> InputError {
        let line = error.location().map(|place| format!(":{}", place.line())).unwrap_or_default();
        let unseen = |(index, text): (usize, &str)| match text.trim_start_matches(' ') {
            text if text.starts_with('\t') => Some(format!("; line {} is indented with a tab", index + 1)),
            text if text.contains(":\u{a0}") => {
                Some(format!("; line {} has a non-breaking space after its key", index + 1))
            }
            _ => None,
        };
        InputError(format!(
            "{}{line}: {error}{}",
            self.name,
            self.text.lines().enumerate().find_map(unseen).unwrap_or_default()
        ))
    }
}

/// Kubernetes reads YAML 1.1, where `0644` is an octal number. In YAML 1.2 it is text.
fn read_octal_modes(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(read_octal_modes),
        Value::Object(fields) => {
            for key in ["defaultMode", "mode"].into_iter().take(if fields.contains_key("path") { 2 } else { 1 }) {
                let digits = fields.get(key).and_then(Value::as_str).and_then(|text| text.strip_prefix('0'));
                if let Some(mode) = digits.and_then(|digits| u32::from_str_radix(digits, 8).ok()) {
                    fields[key] = mode.into();
                }
            }
            fields.values_mut().for_each(read_octal_modes);
        }
        _ => {}
    }
}

/// `subPath`, `sub_path` and `SUB-PATH` all become `sub-path`.
fn kebab(key: &str) -> String {
    let mut result = String::new();
    let mut after_lowercase = false;
    for letter in key.chars() {
        if letter.is_uppercase() && after_lowercase {
            result.push('-');
        }
        after_lowercase = letter.is_lowercase();
        result.extend(if letter == '_' { '-' } else { letter }.to_lowercase());
    }
    result
}

impl Document {
    /// `file:line: message`, for the value at `path` or the nearest one around it.
    pub fn locate(&self, path: &[Part], message: impl std::fmt::Display) -> String {
        let line_of = |length| {
            let document = serde_yaml::Deserializer::from_str(&self.source.text).nth(self.index)?;
            walk::line_of(document, &path[..length])
        };
        format!("{}:{}: {message}", self.source.name, (0..=path.len()).rev().find_map(line_of).unwrap_or(1))
    }

    pub fn error(&self, path: &[Part], message: impl std::fmt::Display) -> InputError {
        InputError(self.locate(path, message))
    }

    /// Whether the document has this key, in any spelling.
    pub fn has(&self, key: &str) -> bool {
        self.value.as_object().is_some_and(|fields| fields.keys().any(|found| fold(found) == fold(key)))
    }

    /// Reads a type whose keys are in kebab case.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(self.with_kebab_keys(&self.value, &mut Vec::new())?).map_err(|error| {
            use serde_path_to_error::Segment;
            let parts = error.path().iter().filter_map(|segment| match segment {
                Segment::Seq { index } => Some(Part::Index(*index)),
                Segment::Map { key } | Segment::Enum { variant: key } => Some(Part::Key(key.clone())),
                Segment::Unknown => None,
            });
            let path: Vec<Part> = parts.collect();
            let message = error.inner().to_string();
            let mut quoted = message.split('`').skip(1).step_by(2);
            match quoted.next().filter(|_| message.starts_with("unknown")) {
                Some(word) => {
                    let hint = suggestion(word, quoted.clone());
                    let hint = if hint.is_empty() {
                        format!("; expected one of {}", Vec::from_iter(quoted).join(", "))
                    } else {
                        hint
                    };
                    let what = if message.starts_with("unknown field") { "key" } else { "name" };
                    self.error(&path, format!("unknown {what} `{word}`{hint}"))
                }
                None if path.is_empty() => self.error(&path, message),
                None => self.error(&path, error),
            }
        })
    }

    fn with_kebab_keys(&self, value: &Value, path: &mut Vec<Part>) -> Result<Value> {
        let mut child = |part, value| {
            path.push(part);
            let converted = self.with_kebab_keys(value, path);
            path.pop();
            converted
        };
        Ok(match value {
            Value::Array(items) => {
                items.iter().enumerate().map(|(index, item)| child(Part::Index(index), item)).collect::<Result<_>>()?
            }
            Value::Object(fields) => {
                let converted: Map<_, _> = fields
                    .iter()
                    .map(|(key, value)| Ok((kebab(key), child(key.as_str().into(), value)?)))
                    .collect::<Result<_>>()?;
                if converted.len() < fields.len() {
                    return Err(self.error(path, "one key appears twice here, in two spellings"));
                }
                converted.into()
            }
            scalar => scalar.clone(),
        })
    }
}
