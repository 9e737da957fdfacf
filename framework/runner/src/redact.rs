//! Keeping the driver's secrets out of histories, logs and reports.

use std::collections::BTreeSet;

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::RwLock;
use regex::bytes::Regex;
use serde_json::Value;

/// Shorter values, such as `root` or `true`, are too common to hide.
const SHORTEST: usize = 5;

#[derive(Default)]
pub(crate) struct Redactor(RwLock<(BTreeSet<String>, Option<Regex>)>);

impl Redactor {
    /// Learns the values of Secret objects. Helm's records of releases are large and compressed, and no driver reads them.
    pub(crate) fn learn_secrets<'a>(&self, secrets: impl IntoIterator<Item = &'a Value>) {
        let secrets = Vec::from_iter(secrets.into_iter().filter(|secret| secret["type"] != "helm.sh/release.v1"));
        let values = |key: &str| {
            let maps = secrets.iter().filter_map(|secret| secret[key].as_object());
            Vec::from_iter(maps.flatten().filter_map(|(_, value)| value.as_str()))
        };
        let decoded = values("data").into_iter().filter_map(|value| BASE64_STANDARD.decode(value).ok());
        self.learn(decoded.chain(values("stringData").into_iter().map(Vec::from)));
    }

    /// Each value is hidden as it is, line by line, in JSON quoting and in base64.
    pub(crate) fn learn(&self, values: impl IntoIterator<Item = Vec<u8>>) {
        let (forms, pattern) = &mut *self.0.write();
        for value in values.into_iter().filter(|value| value.len() >= SHORTEST) {
            let text = String::from_utf8_lossy(&value);
            let quoted = Value::from(text.trim()).to_string();
            let lines = text.lines().map(str::trim).filter(|line| line.len() >= SHORTEST).map(String::from);
            forms.extend(lines.chain([quoted[1..quoted.len() - 1].to_owned(), BASE64_STANDARD.encode(&value)]));
        }
        let mut longest_first: Vec<String> =
            forms.iter().filter(|form| form.len() >= SHORTEST).map(|form| regex::escape(form)).collect();
        longest_first.sort_by_key(|form| std::cmp::Reverse(form.len()));
        let mut builder = regex::bytes::RegexBuilder::new(&longest_first.join("|"));
        *pattern = (!longest_first.is_empty())
            .then(|| builder.size_limit(usize::MAX).build().expect("escaped text is a valid pattern"));
    }

    pub(crate) fn bytes(&self, text: &[u8]) -> Vec<u8> {
        self.0
            .read()
            .1
            .as_ref()
            .map_or_else(|| text.to_vec(), |pattern| pattern.replace_all(text, b"[redacted]").into_owned())
    }

    pub(crate) fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_in_each_form_that_a_log_would_show() {
        let redactor = Redactor::default();
        redactor.learn_secrets(&[
            serde_json::json!({"data": {"a": "aHVudGVyMg=="}}),
            serde_json::json!({"stringData": {"b": "p\"a.ss\nsecond line", "c": "no"}}),
        ]);
        let log = r#"hunter2 aHVudGVyMg== {"b":"p\"a.ss\nsecond line"} second line, no p"aXss"#;
        assert_eq!(redactor.text(log), r#"[redacted] [redacted] {"b":"[redacted]"} [redacted], no p"aXss"#);
    }
}
