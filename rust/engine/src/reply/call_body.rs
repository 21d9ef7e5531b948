//! Reads the arguments of one call, in any of the ways that formats write them, as JSON text.

use serde_json::Value;

use super::literal::{Dialect, Progress, Scanner, push_escaped};
use super::pattern::{self, Captures, Markers, Outcome};
use super::schema::{ALL_TYPES, allows};
use super::table::{Body, Syntax, Tags};

#[derive(Clone, Copy)]
enum Tag {
    Parameter,
    Tail,
}

pub(super) struct TagMarkers {
    tags: Tags,
    next: Markers<Tag>,
    parameter: Captures,
    value_end: Markers<()>,
}

impl TagMarkers {
    pub fn of(syntax: &Syntax) -> Option<Self> {
        let Body::Tags(tags) = syntax.body else { return None };
        Some(Self {
            tags,
            next: Markers::new([
                (Tag::Parameter, pattern::read(tags.open)),
                (Tag::Tail, pattern::read(syntax.tail)),
            ]),
            parameter: Captures::new(tags.open),
            value_end: Markers::new([(
                (),
                format!("(?:{})?{}", regex::escape(tags.padding), regex::escape(tags.close)),
            )]),
        })
    }
}

pub(super) enum BodyReader {
    /// Its first character is awaited.
    Unopened(Dialect),
    Literal(Scanner),
    Code,
    BetweenTags {
        first: bool,
    },
    /// A string is passed on as it comes. Any other value is `collected`, to be read whole.
    TagValue {
        key: String,
        padded: bool,
        collected: Option<String>,
    },
}

/// Text to read, and what is known about the call.
pub(super) struct Source<'a> {
    pub text: &'a str,
    pub is_whole: bool,
    pub tool: &'a str,
    pub schema: &'a Value,
    pub tags: Option<&'a TagMarkers>,
}

impl BodyReader {
    pub fn new(body: Body, json: &mut String) -> Self {
        match body {
            Body::Literal(dialect) => Self::Unopened(dialect),
            Body::Tags(_) => {
                json.push('{');
                Self::BetweenTags { first: true }
            }
            Body::Code => {
                json.push_str(r#"{"code": ""#);
                Self::Code
            }
        }
    }

    /// Appends the JSON for the start of the text, and returns how much of it was taken.
    pub fn feed(&mut self, source: &Source, json: &mut String) -> (usize, Progress) {
        let mut taken = 0;
        loop {
            let before = std::mem::discriminant(self);
            let (length, progress) =
                self.step(&Source { text: &source.text[taken..], ..*source }, json);
            taken += length;
            if progress != Progress::Open || (length == 0 && before == std::mem::discriminant(self))
            {
                return (taken, progress);
            }
        }
    }

    fn step(&mut self, source: &Source, json: &mut String) -> (usize, Progress) {
        let Source { text, is_whole, .. } = *source;
        let space = text.len() - text.trim_ascii_start().len();
        match self {
            Self::Unopened(_) | Self::BetweenTags { .. } if space > 0 || text.is_empty() => {
                (space, Progress::Open)
            }
            Self::Unopened(dialect) => {
                let is_code =
                    *dialect == Dialect::Json && source.tool == "python" && !text.starts_with('{');
                *self = if is_code {
                    Self::new(Body::Code, json)
                } else {
                    Self::Literal(Scanner::new(*dialect))
                };
                (0, Progress::Open)
            }
            Self::Literal(scanner) => scanner.feed(text, json),
            Self::Code => {
                push_escaped(json, text);
                json.push_str(if is_whole { "\"}" } else { "" });
                (text.len(), if is_whole { Progress::Closed } else { Progress::Open })
            }
            Self::BetweenTags { first } => {
                let markers = source.tags.expect("a syntax with tags");
                match markers.next.at(text.as_bytes(), is_whole) {
                    Outcome::Found(Tag::Tail, length) => {
                        json.push('}');
                        (length, Progress::Closed)
                    }
                    Outcome::Found(Tag::Parameter, length) => {
                        json.push_str(if *first { "" } else { ", " });
                        *self = Self::open_value(
                            source,
                            markers.parameter.get(&text[..length], ["key", "string"]),
                            json,
                        );
                        (length, Progress::Open)
                    }
                    Outcome::Undecided => (0, Progress::Open),
                    Outcome::Absent => (0, Progress::Malformed),
                }
            }
            Self::TagValue { .. } if text.is_empty() => (0, Progress::Open),
            Self::TagValue { key, padded, collected } => {
                let markers = source.tags.expect("a syntax with tags");
                if std::mem::take(padded)
                    && !markers.tags.padding.is_empty()
                    && text.starts_with(markers.tags.padding)
                {
                    return (markers.tags.padding.len(), Progress::Open);
                }
                let (length, end) = markers.value_end.find(text, is_whole);
                match collected {
                    Some(collected) => collected.push_str(&text[..length]),
                    None => push_escaped(json, &text[..length]),
                }
                let Outcome::Found((), marker) = end else { return (length, Progress::Open) };
                json.push_str(
                    &collected
                        .as_ref()
                        .map_or("\"".into(), |value| typed(source.schema, key, value)),
                );
                *self = Self::BetweenTags { first: false };
                (length + marker, Progress::Open)
            }
        }
    }

    /// `marked` is what the tag itself says about being a string, if anything.
    fn open_value(source: &Source, [key, marked]: [&str; 2], json: &mut String) -> Self {
        let may_be = |kind: &&str| allows(source.schema, &source.schema["properties"][key], kind);
        let is_string = marked.parse().unwrap_or_else(|_| !ALL_TYPES[1..].iter().any(may_be));
        json.push_str(&format!("{}: {}", Value::from(key), if is_string { "\"" } else { "" }));
        Self::TagValue { key: key.into(), padded: true, collected: (!is_string).then(String::new) }
    }
}

/// The JSON of the value that `text` spells, if the parameter can take it, or else of the text.
fn typed(schema: &Value, key: &str, text: &str) -> String {
    let may_be = |kind| allows(schema, &schema["properties"][key], kind);
    let fits = |json: &String| match json.as_bytes()[0] {
        _ if !may_be("string") => true,
        b'"' => false,
        b'{' => may_be("object"),
        b'[' => may_be("array"),
        b'n' => may_be("null"),
        b't' | b'f' => may_be("boolean"),
        _ => may_be("number"),
    };
    Scanner::to_json(text.trim()).filter(fits).unwrap_or_else(|| Value::from(text).to_string())
}
