//! The bulk of a tokenizer: its pieces and their merges. As Python objects they would take most of
//! a model's time to load, and leave memory behind that the interpreter cannot give back.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Spelling, Vocabulary};
use crate::checkpoint::{gguf, parse_json};
use crate::error::{Error, Result, bail, ensure};

/// Sixteen times the largest published vocabulary.
const MAX_PIECES: usize = 1 << 22;
const NORMAL_TYPE: i128 = 1;

pub struct Pieces {
    /// By id; empty where an id has none.
    texts: Strings,
    /// The two halves of each, in the order in which they are tried.
    merges: Option<Strings>,
}

/// In one allocation: many small ones would fragment the heap that the library then builds in.
#[derive(Default)]
struct Strings {
    joined: String,
    ranges: Vec<Range<usize>>,
}

impl Strings {
    fn get(&self, index: usize) -> Option<&str> {
        self.ranges.get(index).map(|range| &self.joined[range.clone()])
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        self.ranges.iter().map(|range| &self.joined[range.clone()])
    }
}

impl<S: AsRef<str>> FromIterator<S> for Strings {
    fn from_iter<I: IntoIterator<Item = S>>(texts: I) -> Self {
        let Self { mut joined, mut ranges } = Self::default();
        for text in texts {
            let start = joined.len();
            joined.push_str(text.as_ref());
            ranges.push(start..joined.len());
        }
        Self { joined, ranges }
    }
}

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
enum Merge {
    Spaced(String),
    Pair(String, String),
}

/// A tokenizer.json, with its bulk apart from its settings.
#[derive(Deserialize, Serialize)]
struct Description<V, M> {
    model: Bulk<V, M>,
    #[serde(flatten)]
    settings: Map<String, Value>,
}

#[derive(Deserialize, Serialize)]
struct Bulk<V, M> {
    #[serde(flatten)]
    settings: Map<String, Value>,
    vocab: V,
    #[serde(skip_serializing_if = "Option::is_none")]
    merges: Option<M>,
}

impl Merge {
    fn halves(&self) -> [&str; 2] {
        match self {
            Self::Spaced(text) => halves(text),
            Self::Pair(left, right) => [left, right],
        }
    }
}

fn halves(spaced: &str) -> [&str; 2] {
    spaced.split_once(' ').unwrap_or((spaced, "")).into()
}

impl Pieces {
    /// `None` if the file has no vocabulary.
    pub fn from_gguf(path: &Path) -> Result<Option<Self>> {
        let mut metadata: HashMap<_, _> =
            gguf::metadata(path, gguf::Arrays::All)?.into_iter().collect();
        let mut take = |name: &str| metadata.remove(&format!("tokenizer.ggml.{name}"));
        let Some(tokens) = take("tokens") else { return Ok(None) };
        let texts = items("tokens", Some(tokens), gguf::Value::into_string)?;
        let merges = if take("model") == Some(gguf::Value::String("llama".into())) {
            let scores = items("scores", take("scores"), gguf::Value::into_float)?;
            ensure!(scores.len() == texts.len(), Model, "it has not one score per token");
            let types = match take("token_type") {
                Some(gguf::Value::Array(types)) => types,
                _ => Vec::new(),
            };
            let is_normal = |id| {
                types.get(id).is_none_or(|kind: &_| *kind == gguf::Value::Integer(NORMAL_TYPE))
            };
            let scored = texts.iter().zip(scores).enumerate().filter(|&(id, _)| is_normal(id));
            Some(merges_by_score(scored.map(|(_, (text, score))| (text.as_str(), score)).collect()))
        } else {
            let listed = take("merges")
                .map(|merges| items("merges", Some(merges), gguf::Value::into_string));
            listed
                .transpose()?
                .map(|merges| merges.iter().flat_map(|merge| halves(merge)).collect())
        };
        Ok(Some(Self { texts: texts.iter().collect(), merges }))
    }

    /// Also returns the rest of the tokenizer.json.
    pub fn from_json(json: &[u8]) -> Result<(Self, Map<String, Value>)> {
        let Description::<HashMap<String, usize>, _> { model, mut settings } = parse_json(json)?;
        let count = model.vocab.values().max().map_or(0, |last| last.saturating_add(1));
        ensure!(count <= MAX_PIECES, Model, "it has a token with the id {}", count - 1);
        let mut texts = vec![String::new(); count];
        for (text, id) in model.vocab {
            ensure!(texts[id].is_empty(), Model, "two of its tokens have the id {id}");
            texts[id] = text;
        }
        settings.insert("model".into(), model.settings.into());
        let merges =
            model.merges.map(|merges: Vec<Merge>| merges.iter().flat_map(Merge::halves).collect());
        Ok((Self { texts: texts.iter().collect(), merges }, settings))
    }

    pub fn count(&self) -> usize {
        self.texts.ranges.len()
    }

    pub fn text(&self, id: usize) -> Option<&str> {
        self.texts.get(id)
    }

    /// `control` tokens are hidden from text. They and `literal` ones stand for their own text.
    pub fn vocabulary(
        &self,
        spelling: Spelling,
        control: &HashMap<u32, String>,
        literal: &HashMap<u32, String>,
    ) -> Result<Vocabulary> {
        let count = control
            .keys()
            .chain(literal.keys())
            .map(|&id| id as usize + 1)
            .fold(self.count(), usize::max);
        ensure!(count <= MAX_PIECES, Model, "it has a token with the id {}", count - 1);
        let token = |id: usize| match control.get(&(id as u32)).or(literal.get(&(id as u32))) {
            Some(text) => (text.as_str(), None),
            None => (self.text(id).unwrap_or_default(), Some(spelling)),
        };
        Ok(Vocabulary::new((0..count).map(token), control.keys().copied().collect()))
    }

    /// A tokenizer.json with these `settings`, in which no text leads to a `hidden` piece.
    /// `separator` is one more piece, after all others.
    pub fn describe(
        &self,
        mut settings: Map<String, Value>,
        hidden: &HashSet<String>,
        separator: &str,
    ) -> Result<String> {
        // Renaming them keeps the ids dense, which the library wants.
        let stand_ins: HashMap<_, _> = (0..)
            .zip(hidden)
            .map(|(number, text)| (text.as_str(), format!("{separator}{number}")))
            .collect();
        let texts = self.texts.iter().map(|text| stand_ins.get(text).map_or(text, String::as_str));
        let vocab: HashMap<_, usize> =
            texts.chain([separator]).zip(0..).filter(|(text, _)| !text.is_empty()).collect();

        let (mut merges, mut joined) = (Vec::new(), String::new());
        // The library keeps pairs in a fifth more memory, so they serve only where they must.
        let has_spaces = self.merges.as_ref().is_some_and(|merges| merges.joined.contains(' '));
        let mut halves = self.merges.iter().flat_map(Strings::iter);
        while let Some((left, right)) = halves.next().zip(halves.next()) {
            joined.clear();
            joined.extend([left, right]);
            if [left, right, &joined].iter().all(|piece| vocab.contains_key(piece)) {
                merges.push(match has_spaces {
                    true => Merge::Pair(left.into(), right.into()),
                    false => Merge::Spaced([left, right].join(" ")),
                });
            } else if ![left, right, &joined].iter().any(|&piece| hidden.contains(piece))
                && left != "#version:"
            {
                bail!(
                    Model,
                    "the merge of {left:?} and {right:?} has a piece that is not in the vocabulary"
                );
            }
        }
        let Some(Value::Object(model)) = settings.remove("model") else {
            bail!(Model, "it has no model")
        };
        let model =
            Bulk { settings: model, vocab, merges: self.merges.is_some().then_some(merges) };
        serde_json::to_string(&Description { model, settings })
            .map_err(|error| Error::Model(error.to_string()))
    }
}

fn items<T>(
    name: &str,
    array: Option<gguf::Value>,
    read: fn(gguf::Value) -> Option<T>,
) -> Result<Vec<T>> {
    let items = match array {
        Some(gguf::Value::Array(items)) => items.into_iter().map(read).collect(),
        _ => None,
    };
    items.ok_or_else(|| Error::Model(format!("the field `{name}` is missing or malformed")))
}

/// SentencePiece joins the two neighbours that form the piece with the highest score.
fn merges_by_score(mut scored: Vec<(&str, f64)>) -> Strings {
    let known: HashSet<_> = scored.iter().map(|&(text, _)| text).collect();
    let length = |text: &str| text.chars().count();
    // Adding zero makes negative zero equal to it.
    scored.sort_by(|a, b| {
        (b.1 + 0.0).total_cmp(&(a.1 + 0.0)).then_with(|| length(b.0).cmp(&length(a.0)))
    });
    let cuts = scored
        .into_iter()
        .flat_map(|(text, _)| text.char_indices().rev().map(|(cut, _)| text.split_at(cut)));
    cuts.filter(|(left, right)| !left.is_empty() && known.contains(left) && known.contains(right))
        .flat_map(<[&str; 2]>::from)
        .collect()
}
