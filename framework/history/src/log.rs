//! Reading a saved history: one JSON entry per line.

use std::io::{BufRead, Read as _};

use crate::*;

/// The longest line, in bytes. A read of a full volume takes about 120 KiB.
const MAX_LINE: u64 = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("line {line}: {problem}")]
    Line { line: usize, problem: String },
    #[error("it is empty")]
    Empty,
}

/// Folds a history into facts. One that was cut off is read up to the cut; it has no end, so it cannot pass.
pub fn read_history(mut input: impl BufRead) -> Result<Facts, HistoryError> {
    let mut facts = Facts::default();
    let mut buffer = Vec::new();
    for line in 1.. {
        let bad = |problem: String| HistoryError::Line { line, problem };
        buffer.clear();
        match (&mut input).take(MAX_LINE).read_until(b'\n', &mut buffer)? as u64 {
            0 => break,
            MAX_LINE => return Err(bad(format!("it is longer than the limit of {} MiB", MAX_LINE >> 20))),
            _ => {}
        }
        let text = buffer.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&buffer).trim_ascii();
        let entry: Entry = match serde_json::from_slice(text) {
            Ok(entry) => entry,
            Err(_) if text.is_empty() => continue,
            Err(_) if !buffer.ends_with(b"\n") => {
                facts.ended = false;
                break;
            }
            Err(error) => return Err(bad(error.to_string())),
        };
        match (&entry.event, facts.begin.format) {
            (Event::Begin(Begin { format: FORMAT, .. }), 0) => {}
            (Event::Begin(Begin { format, .. }), 0) => {
                return Err(bad(format!("the history has format {format}, and this release reads format {FORMAT}")));
            }
            (Event::Begin(_), _) | (_, 0) => {
                return Err(bad("a history has one `begin` event, on its first line".into()));
            }
            _ => {}
        }
        facts.apply(entry).map_err(|misfit| bad(misfit.to_string()))?;
    }
    if facts.begin.format == 0 { Err(HistoryError::Empty) } else { Ok(facts) }
}
