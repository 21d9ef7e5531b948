//! Lark rules for the values of a JSON Schema. llguidance compiles JSON itself, so this covers
//! only the other ways to write values, and refuses every keyword that it cannot enforce.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::literal::{Dialect, GEMMA_QUOTE};
use super::schema::{allows, choices, declared_types, exclusive, resolve, self_contained, type_of};
use crate::error::{Result, bail, ensure};
use crate::text::{MAX_GRAMMAR_BYTES, check_grammar};

const MAX_DEPTH: usize = 256;
/// Longer counts overwhelm the lexer when they are intersected with a complement.
const MAX_COMPLEMENT_COUNT: u64 = 100;
const VISIT_COST: usize = 200;
const UNSUPPORTED: &[&str] = &[
    "not",
    "if",
    "uniqueItems",
    "contains",
    "patternProperties",
    "propertyNames",
    "minProperties",
    "maxProperties",
    "dependencies",
    "dependentRequired",
    "dependentSchemas",
    "unevaluatedProperties",
    "unevaluatedItems",
];
/// Beside `$ref`, `anyOf`, `oneOf`, `allOf`, `enum` or `const`, these would need an intersection.
const NARROWING: &[&str] = &[
    "properties",
    "required",
    "items",
    "prefixItems",
    "minItems",
    "maxItems",
    "pattern",
    "minLength",
    "maxLength",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
];

pub(super) fn regex(pattern: &str) -> String {
    format!("/{}/", llguidance::regex_to_lark(pattern, ""))
}

pub(super) fn text(literal: &str) -> String {
    Value::from(literal).to_string()
}

/// A Lark grammar under construction.
#[derive(Default)]
pub(super) struct Rules {
    lines: Vec<String>,
    /// The rules of the schemas met so far, by address. They make references recursive.
    known: HashMap<(*const Value, Dialect), String>,
    depth: usize,
    /// The bytes of the rules, and some for each schema visited, which bounds all work.
    cost: usize,
}

impl Rules {
    /// The whole grammar, once it is known to compile.
    pub fn finish(self, start: &str) -> Result<String> {
        self.check_size()?;
        let grammar = format!("start: {start}\n{}\n", self.lines.join("\n"));
        check_grammar(&grammar, None).map(|_| grammar)
    }

    fn check_size(&self) -> Result<()> {
        ensure!(
            self.cost <= MAX_GRAMMAR_BYTES,
            Grammar,
            "the schema is too large once its references are expanded"
        );
        Ok(())
    }

    fn add(&mut self, prefix: &str, attribute: &str, body: &str) -> String {
        let name = format!("{prefix}{}", self.lines.len());
        self.cost += body.len();
        self.lines.push(format!("{name}{attribute}: {body}"));
        name
    }

    pub fn rule(&mut self, body: &str) -> String {
        self.add("rule_", "", body)
    }

    /// JSON for a part of `root`. With fixed `spacing`, all punctuation and keys can be forced.
    pub fn json(&mut self, root: &Value, schema: &Value, spacing: &str) -> String {
        let mut own = if schema.is_object() { schema.clone() } else { json!({"allOf": [schema]}) };
        if !std::ptr::eq(root, schema) {
            own = self_contained(root, own);
        }
        own["x-guidance"] = json!({
            "whitespace_flexible": false, "json_allow_general_unicode_escapes": true,
            "item_separator": format!(",{spacing}"), "key_separator": format!(":{spacing}"),
        });
        self.rule(&format!("%json {own}"))
    }

    /// An unescaped string, then `padding` and the `marker` that ends it, which it never holds.
    pub fn raw_string(&mut self, schema: &Value, padding: &str, marker: &str) -> String {
        // A complement alone would also hold bytes that are not text.
        let unmarked =
            format!("/(?s:.*)/ & ~{}", regex(&format!("(?s:.*){}(?s:.*)", regex::escape(marker))));
        if schema.get("pattern").is_some() {
            let (limits, ending) =
                (string_limits(schema).join(" & "), text(&format!("{padding}{marker}")));
            return self.add("TEXT_", "", &format!("({limits} & {unmarked}) {ending}"));
        }
        // A lazy lexeme ends at the first marker, and unlike a complement it bears long counts.
        // Only the start needs the complement, to keep the marker from coming too early.
        let (least, most) =
            (schema["minLength"].as_u64().unwrap_or(0), schema["maxLength"].as_u64());
        let mut value = characters(least, most);
        if (1..=MAX_COMPLEMENT_COUNT).contains(&least) {
            let start = (least + marker.len() as u64).min(most.unwrap_or(u64::MAX));
            let short =
                format!(r"{} & ~/(?s:.{{{}}})\n/", characters(least, Some(start)), least - 1);
            let rest = characters(0, most.map(|most| most - start));
            value = format!(
                "(({short} & {unmarked}) | ({} & {unmarked}) {rest})",
                characters(start, Some(start))
            );
        }
        let ending = regex(&format!("(?:{})?{}", regex::escape(padding), regex::escape(marker)));
        let lexeme = self.add("TEXT_", "", &format!("{value} {ending}"));
        self.add("text_", "[lazy]", &lexeme)
    }

    /// Calls `branch` with each plain schema that `schema` is a choice of, and joins the results.
    pub fn alternatives<'a>(
        &mut self,
        root: &'a Value,
        schema: &'a Value,
        branch: &mut dyn FnMut(&mut Self, &'a Value) -> Result<String>,
    ) -> Result<String> {
        ensure!(
            self.depth < MAX_DEPTH,
            Grammar,
            "the schema is nested too deeply, or its `$ref` is circular"
        );
        self.cost += VISIT_COST;
        self.check_size()?;
        ensure!(*schema != Value::Bool(false), Grammar, "the schema allows no value");
        let has = |key: &&&str| schema.get(**key).is_some_and(|value| *value != Value::Bool(false));
        if let Some(keyword) = UNSUPPORTED.iter().find(has) {
            bail!(Grammar, "`{keyword}` cannot be enforced in this model's call format");
        }
        let combiners: Vec<_> =
            ["$ref", "anyOf", "oneOf", "allOf", "enum", "const"].iter().filter(has).collect();
        if let (Some(first), Some(second)) =
            (combiners.first(), combiners.get(1).copied().or(NARROWING.iter().find(has)))
        {
            bail!(
                Grammar,
                "`{first}` beside `{second}` cannot be enforced in this model's call format"
            );
        }
        let one_of = schema["oneOf"].as_array();
        let is_plain_choice = one_of.is_none_or(|branches| exclusive(root, branches));
        ensure!(
            is_plain_choice,
            Grammar,
            "`oneOf` with branches that may overlap cannot be enforced; use `anyOf`"
        );
        let parts = match (
            schema.get("$ref"),
            schema["anyOf"].as_array().or(one_of),
            schema["allOf"].as_array(),
        ) {
            (Some(reference), ..) => match resolve(root, reference) {
                Some(target) => std::slice::from_ref(target),
                None => {
                    bail!(Grammar, "the `$ref` {reference} points to nothing in this schema")
                }
            },
            (_, Some(any), _) => any,
            (_, _, Some(all)) if all.len() == 1 => all,
            (_, _, Some(_)) => {
                bail!(Grammar, "`allOf` cannot be enforced in this model's call format")
            }
            _ => return self.nested(|rules| branch(rules, schema)),
        };
        let parts: Result<Vec<_>> = self.nested(|rules| {
            parts.iter().map(|part| rules.alternatives(root, part, branch)).collect()
        });
        Ok(format!("({})", parts?.join(" | ")))
    }

    fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    pub fn value(&mut self, root: &Value, schema: &Value, dialect: Dialect) -> Result<String> {
        if dialect == Dialect::Json {
            return Ok(self.json(root, schema, " ?"));
        }
        self.alternatives(root, schema, &mut |rules, schema| {
            rules.plain_value(root, schema, dialect)
        })
    }

    fn plain_value(&mut self, root: &Value, schema: &Value, dialect: Dialect) -> Result<String> {
        if let Some(name) = self.known.get(&(std::ptr::from_ref(schema), dialect)) {
            return Ok(name.clone());
        }
        let (line, name) = (self.lines.len(), self.rule(""));
        self.known.insert((std::ptr::from_ref(schema), dialect), name.clone());
        let forms: Vec<_> = match choices(schema) {
            Some(values) => values
                .iter()
                .filter(|value| allows(root, schema, type_of(value)))
                .map(|value| constant(value, dialect))
                .collect(),
            None => declared_types(schema)
                .into_iter()
                .map(|kind| self.typed(root, schema, kind, dialect))
                .collect::<Result<_>>()?,
        };
        ensure!(!forms.is_empty(), Grammar, "its `type` or `enum` allows no value");
        self.lines[line] += &forms.join(" | ");
        Ok(name)
    }

    /// The values of one type that a plain schema allows.
    pub fn typed(
        &mut self,
        root: &Value,
        schema: &Value,
        kind: &str,
        dialect: Dialect,
    ) -> Result<String> {
        static ANY: Value = Value::Bool(true);
        let comma = regex(", ?");
        Ok(match kind {
            "boolean" => format!(
                "({} | {})",
                constant(&true.into(), dialect),
                constant(&false.into(), dialect)
            ),
            "null" => constant(&Value::Null, dialect),
            "string" if dialect == Dialect::Gemma => {
                format!("{} {}", text(GEMMA_QUOTE), self.raw_string(schema, "", GEMMA_QUOTE))
            }
            "string" if dialect == Dialect::Python => {
                let limits = string_limits(schema);
                let inside = if limits.is_empty() {
                    r#"([^'\\\x00-\x1f]|\\['"\\nrt])*"#
                } else {
                    r"[^'\\\x00-\x1f]*"
                };
                let single = self.add(
                    "TEXT_",
                    "",
                    &format!(r#""'" ({}) "'""#, [limits, vec![regex(inside)]].concat().join(" & ")),
                );
                format!("({single} | {})", self.typed(root, schema, kind, Dialect::Json)?)
            }
            "array" if dialect != Dialect::Json && schema.get("prefixItems").is_some() => {
                let items = schema["prefixItems"].as_array().map_or(&[][..], Vec::as_slice);
                let limit = |key| schema[key].as_u64().unwrap_or(items.len() as u64);
                let is_tuple =
                    (limit("minItems")..=limit("maxItems")).contains(&(items.len() as u64));
                ensure!(
                    is_tuple,
                    Grammar,
                    "`prefixItems` is enforced only as a tuple of its own length"
                );
                let items: Result<Vec<_>> =
                    items.iter().map(|item| self.value(root, item, dialect)).collect();
                format!(r#""[" {} "]""#, items?.join(&format!(" {comma} ")))
            }
            "array" if dialect != Dialect::Json => {
                let item = self.value(root, schema.get("items").unwrap_or(&ANY), dialect)?;
                let (least, most) =
                    (schema["minItems"].as_u64().unwrap_or(0), schema["maxItems"].as_u64());
                let more = format!(
                    "{{{},{}}}",
                    least.saturating_sub(1),
                    most.map_or(String::new(), |most| most.saturating_sub(1).to_string())
                );
                match most {
                    Some(0) => text("[]"),
                    _ => format!(
                        r#""[" ({item} ({comma} {item}){more}){} "]""#,
                        if least == 0 { "?" } else { "" }
                    ),
                }
            }
            "object"
                if dialect != Dialect::Json
                    && schema.get("properties").is_none()
                    && schema.get("required").is_none() =>
            {
                let values = schema.get("additionalProperties").unwrap_or(&ANY);
                if *values == Value::Bool(false) {
                    return Ok(text("{}"));
                }
                let key = regex(if dialect == Dialect::Gemma {
                    "[-0-9A-Za-z_]+:"
                } else {
                    r#"("[^"\\\x00-\x1f]*"|'[^'\\\x00-\x1f]*'): ?"#
                });
                let member = format!("{key} {}", self.value(root, values, dialect)?);
                format!(r#""{{" ({member} ({comma} {member})*)? "}}""#)
            }
            "object" if dialect != Dialect::Json => {
                let members = self.members(
                    schema,
                    dialect == Dialect::Gemma,
                    &comma,
                    &mut |rules, key, schema| {
                        let key = match dialect {
                            Dialect::Gemma => text(&format!("{key}:")),
                            _ => format!("{} {}", constant(&key.into(), dialect), regex(": ?")),
                        };
                        Ok(format!("{key} {}", rules.value(root, schema, dialect)?))
                    },
                )?;
                format!(r#""{{" {members} "}}""#)
            }
            _ => {
                let mut narrowed = Value::Object(schema.as_object().cloned().unwrap_or_default());
                narrowed["type"] = kind.into();
                self.json(root, &narrowed, " ?")
            }
        })
    }

    /// An object's declared properties in order, the optional ones optional.
    pub fn members<'a>(
        &mut self,
        schema: &'a Value,
        sorted: bool,
        separator: &str,
        member: &mut dyn FnMut(&mut Self, &str, &'a Value) -> Result<String>,
    ) -> Result<String> {
        static ANY: Value = Value::Bool(true);
        let required: Vec<_> =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let declared = schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key.as_str(), value));
        let undeclared = required.iter().filter(|key| schema["properties"].get(key).is_none());
        let mut properties: Vec<_> = declared
            .chain(undeclared.map(|&key| (key, schema.get("additionalProperties").unwrap_or(&ANY))))
            .collect();
        if sorted {
            properties.sort_by_key(|(key, _)| key.to_lowercase());
        }
        // What is left from each property on, when it comes first and when a separator is due.
        let (mut first, mut later) = (text(""), text(""));
        for (key, schema) in properties.into_iter().rev() {
            let own = member(self, key, schema)?;
            let own = self.rule(&own);
            (first, later) = match required.contains(&key) {
                true => (format!("{own} {later}"), format!("{separator} {own} {later}")),
                false => {
                    (format!("{own} {later} | {first}"), format!("({separator} {own})? {later}"))
                }
            };
            (first, later) = (self.rule(&first), self.rule(&later));
        }
        Ok(first)
    }
}

fn characters(least: u64, most: Option<u64>) -> String {
    format!("/(?s:.{{{least},{}}})/", most.map_or(String::new(), |most| most.to_string()))
}

/// Lark regexes that a string must all match.
fn string_limits(schema: &Value) -> Vec<String> {
    let mut limits = Vec::new();
    if let Some(pattern) = schema["pattern"].as_str() {
        // Each branch of a schema's pattern may match anywhere, unless it is anchored.
        let branch = |branch: &str| {
            let (before, branch) =
                branch.strip_prefix('^').map_or(("(?s:.*)", branch), |rest| ("", rest));
            let anchored = branch.strip_suffix('$').filter(|rest| !rest.ends_with('\\'));
            let (branch, after) = anchored.map_or((branch, "(?s:.*)"), |rest| (rest, ""));
            format!("{before}(?:{}){after}", llguidance::regex_to_lark(branch, "dw"))
        };
        limits.push(format!("/{}/", branches(pattern).map(branch).collect::<Vec<_>>().join("|")));
    }
    if let (least, most) = (schema["minLength"].as_u64(), schema["maxLength"].as_u64())
        && least.or(most).is_some()
    {
        limits.push(characters(least.unwrap_or(0), most));
    }
    limits
}

/// The alternatives of a regex at its top level.
fn branches(pattern: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut in_class, mut escaped) = (0, false, false);
    pattern.split(move |character| {
        match (std::mem::take(&mut escaped), character) {
            (false, '\\') => escaped = true,
            (false, '[' | ']') => in_class = character == '[',
            (false, '(') if !in_class => depth += 1,
            (false, ')') if !in_class => depth -= 1,
            (false, '|') => return depth == 0 && !in_class,
            _ => {}
        }
        false
    })
}

/// The spellings of one value.
pub(super) fn constant(value: &Value, dialect: Dialect) -> String {
    let list = |open, items: Vec<String>, close| {
        format!("{} {} {}", text(open), items.join(r#" "," "#), text(close))
    };
    let python = match (value, dialect) {
        (Value::String(string), Dialect::Gemma) => {
            return text(&format!("{GEMMA_QUOTE}{string}{GEMMA_QUOTE}"));
        }
        (Value::Array(items), Dialect::Gemma) => {
            return list("[", items.iter().map(|item| constant(item, dialect)).collect(), "]");
        }
        (Value::Object(members), Dialect::Gemma) => {
            let member =
                |(key, item)| format!("{} {}", text(&format!("{key}:")), constant(item, dialect));
            return list("{", members.iter().map(member).collect(), "}");
        }
        (Value::Bool(flag), Dialect::Python) => if *flag { "True" } else { "False" }.into(),
        (Value::Null, Dialect::Python) => "None".into(),
        (Value::String(string), Dialect::Python) if !string.contains(['\'', '\\', '\n']) => {
            format!("'{string}'")
        }
        _ => return text(&value.to_string()),
    };
    format!("({} | {})", text(&python), text(&value.to_string()))
}
