//! The grammar, triggers and markers that hold a model to a format.

use serde_json::Value;

use super::literal::{Dialect, GEMMA_QUOTE};
use super::pattern;
use super::schema::{choices, declared_types};
use super::schema_grammar::{Rules, constant, regex, text};
use super::table::{Body, Repeat, Sampled, Syntax, Tags};
use super::{Format, Tool};
use crate::error::{Error, Result, ensure};
use crate::text::{Reasoning, Trigger, on_deep_stack};

/// Enough for a blank line or an indent, and never endless.
const SOME_SPACE: &str = "[ \n]{1,6}";

/// Each parameter is compiled alone to find the one at fault, so only this many are tried.
const MAX_BLAMED: usize = 64;

/// What a reply may hold.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wanted {
    /// Whether it must be a call.
    pub required: bool,
    pub parallel: Option<bool>,
    /// For the content: a JSON Schema, or else a Lark grammar.
    pub schema: Option<Value>,
    pub grammar: Option<String>,
}

/// The part of [`crate::Decoding`] that a format decides.
#[derive(serde::Serialize)]
pub struct Constraint {
    pub grammar: Option<String>,
    pub triggers: Vec<Trigger>,
    pub preserved_tokens: Vec<String>,
    pub stop: Vec<String>,
    pub reasoning: Option<Reasoning>,
}

/// A marker in Lark, for a tool or parameter of a name.
fn marker(marker: &str, name: &str, is_string: bool) -> String {
    let runs = pattern::sample(marker, |variable| {
        if variable == "$string" { is_string.to_string() } else { regex::escape(name) }
    });
    let runs: Vec<_> =
        runs.iter().map(|run| if run.is_empty() { String::new() } else { regex(run) }).collect();
    runs.join(&format!(" {}? ", regex(SOME_SPACE)))
}

fn fixed(text: &str) -> String {
    marker(text, "", false)
}

impl Format {
    /// `prompt` is what precedes the reply.
    pub fn constraint(&self, tools: &[Tool], prompt: &str, wanted: &Wanted) -> Result<Constraint> {
        let description = self.description;
        let tools: Vec<_> =
            tools.iter().filter(|_| !description.calls.is_empty()).map(closed).collect();
        let has_content_rule = wanted.schema.is_some() || wanted.grammar.is_some();
        ensure!(
            !wanted.required || !tools.is_empty(),
            Input,
            "a call is required, but there is no tool to call"
        );
        ensure!(
            wanted.grammar.is_none() || tools.is_empty(),
            Input,
            "a regex or grammar cannot be combined with tools"
        );
        let is_lazy = !wanted.required && !has_content_rule && !description.answer_is_json;

        let mut constraint = Constraint {
            grammar: None,
            triggers: if is_lazy { self.triggers(&tools, wanted) } else { Vec::new() },
            preserved_tokens: self.preserved_tokens(!tools.is_empty()),
            stop: description.stops.iter().map(|&stop| stop.into()).collect(),
            reasoning: self.reasoning.filter(|[_, close]| !prompt.trim_end().ends_with(close)).map(
                |[open, close]| Reasoning {
                    open: open.into(),
                    close: close.into(),
                    opened: self.is_reasoning_after(prompt),
                    budget: None,
                },
            ),
        };
        if has_content_rule || !tools.is_empty() {
            let compile =
                || self.grammar(&tools, wanted, is_lazy).map_err(|error| self.blame(&tools, error));
            constraint.grammar = Some(on_deep_stack(compile)?);
        }
        Ok(constraint)
    }

    /// Names the tool and property of an error, by finding one that fails alone.
    fn blame(&self, tools: &[Tool], error: Error) -> Error {
        let alone =
            |tool: &Tool| self.grammar(std::slice::from_ref(tool), &Wanted::default(), true).err();
        let Some((tool, error)) = tools.iter().find_map(|tool| Some((tool, alone(tool)?))) else {
            return error;
        };
        let fails = |(key, schema): &(&String, &Value)| {
            let mut parameters = tool.parameters.clone();
            parameters["properties"] = serde_json::json!({*key: schema});
            parameters["required"] = Value::Array(Vec::new());
            alone(&Tool { name: tool.name.clone(), parameters }).is_some()
        };
        let property = tool.parameters["properties"]
            .as_object()
            .and_then(|properties| properties.iter().take(MAX_BLAMED).find(fails));
        let property = property.map_or(String::new(), |(key, _)| format!(", parameter {key:?}"));
        Error::Grammar(format!("the tool {:?}{property}: {error}", tool.name))
    }

    /// The syntaxes that are sampled, each with the tools that it can call.
    fn offers<'a>(
        &self,
        tools: &'a [Tool],
        wanted: &Wanted,
    ) -> impl Iterator<Item = (&'static Syntax, Vec<&'a Tool>)> {
        let parallel = wanted.parallel.unwrap_or(true);
        let offered = move |syntax: &Syntax, tool: &Tool| match syntax.sampled {
            Sampled::Always => true,
            Sampled::Never => false,
            Sampled::IfParallel(condition) => condition == parallel,
            Sampled::ForTools(names) => names.contains(&tool.name.as_str()),
        };
        let offers = self.description.calls.iter().map(move |syntax| {
            (syntax, tools.iter().filter(|tool| offered(syntax, tool)).collect())
        });
        offers.filter(|(_, tools): &(_, Vec<_>)| !tools.is_empty())
    }

    fn triggers(&self, tools: &[Tool], wanted: &Wanted) -> Vec<Trigger> {
        let mut triggers = Vec::new();
        for (syntax, tools) in self.offers(tools, wanted) {
            let names: Vec<_> = tools.iter().map(|tool| regex::escape(&tool.name)).collect();
            let regex =
                |marker| pattern::sample(marker, |_| format!("(?:{})", names.join("|"))).concat();
            // An opener fires on its first word, so that the grammar has the rest.
            let opener = syntax
                .open
                .split(['«', '~', '\n'])
                .next()
                .unwrap_or_default()
                .trim_end_matches('=');
            let entry = if opener.is_empty() { syntax.head } else { opener };
            triggers.push(match syntax.only_at_start {
                true => Trigger::PatternAtStart(format!(r"\s*({})", regex(entry))),
                false => Trigger::Pattern(format!("({})", regex(entry))),
            });
            if let Some(rest) = self.after_prefill(entry) {
                triggers.push(Trigger::PatternAtStart(regex(rest)));
            }
        }
        triggers
    }

    fn after_prefill(&self, marker: &'static str) -> Option<&'static str> {
        marker.strip_prefix(self.description.prefill).filter(|rest| rest.len() < marker.len())
    }

    fn preserved_tokens(&self, with_calls: bool) -> Vec<String> {
        let description = self.description;
        let calls = description.calls.iter().filter(|_| with_calls).flat_map(|syntax| {
            let body = match syntax.body {
                Body::Tags(tags) => [tags.open, tags.close],
                Body::Literal(Dialect::Gemma) => [GEMMA_QUOTE, ""],
                _ => [""; 2],
            };
            [syntax.open, syntax.head, syntax.tail, syntax.close].into_iter().chain(body)
        });
        let markers = calls
            .chain(self.reasoning.into_iter().flatten())
            .chain(description.answer)
            .chain(description.noise.iter().copied());
        markers
            .flat_map(pattern::tokens)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()
    }

    fn grammar(&self, tools: &[Tool], wanted: &Wanted, is_lazy: bool) -> Result<String> {
        let (description, mut rules, mut replies) =
            (self.description, Rules::default(), Vec::new());
        let parallel = wanted.parallel.unwrap_or(true);
        let mut sections = Vec::new();
        let mut between = None;
        for (syntax, tools) in self.offers(tools, wanted) {
            let bodies = tools
                .iter()
                .map(|tool| body(&mut rules, syntax, &tool.parameters))
                .collect::<Result<Vec<_>>>()?;
            let mut section = |head: &str| {
                let call = |(tool, body): (&&Tool, &String)| {
                    format!("{} {body} {}", marker(head, &tool.name, false), fixed(syntax.tail))
                };
                let call = rules
                    .rule(&tools.iter().zip(&bodies).map(call).collect::<Vec<_>>().join(" | "));
                let more = match syntax.repeat {
                    Repeat::Calls(separator) if parallel => {
                        format!("({} {call})*", fixed(separator))
                    }
                    _ => String::new(),
                };
                rules.rule(&format!("{} {call} {more} {}", fixed(syntax.open), fixed(syntax.close)))
            };
            sections.push(section(syntax.head));
            match self.after_prefill(syntax.head) {
                Some(rest) => replies.extend(
                    [section(rest)].into_iter().chain(sections.last().filter(|_| is_lazy).cloned()),
                ),
                None => replies.extend(sections.last().cloned()),
            }
            if let (Repeat::Whole(separator), true) = (syntax.repeat, parallel) {
                between = Some(separator);
            }
        }
        if let Some(between) = between {
            // Some models end the last call as they do the others.
            let end = if between == "~" { fixed(between) } else { String::new() };
            replies = vec![format!(
                "({}) ({} ({}))* {end}",
                replies.join(" | "),
                fixed(between),
                sections.join(" | ")
            )];
        }
        if !is_lazy && !wanted.required {
            let any_string = serde_json::json!({"type": "string"});
            let content = match (&wanted.grammar, wanted.schema.as_ref().unwrap_or(&any_string)) {
                (Some(grammar), _) => rules.rule(&format!("%lark {{\n{grammar}\n}}")),
                (None, schema) => rules.json(schema, schema, " "),
            };
            let [open, close] = description.answer;
            replies.push(format!(
                "{} {content} {}",
                fixed(self.after_prefill(open).unwrap_or(open)),
                fixed(close)
            ));
        }
        let has_lead =
            self.reasoning.is_some() || !(tools.is_empty() || description.answer_is_json);
        rules.finish(&format!(
            "{} ({})",
            if has_lead { fixed(description.lead) } else { String::new() },
            replies.join(" | ")
        ))
    }
}

/// A tool that takes an object, and no parameters but those that it declares.
fn closed(tool: &Tool) -> Tool {
    let mut parameters = tool.parameters.as_object().cloned().unwrap_or_default();
    if !["$ref", "anyOf", "oneOf", "allOf"].iter().any(|key| parameters.contains_key(*key)) {
        parameters.entry("type").or_insert("object".into());
        let required =
            parameters.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
        let declares = |key: &Value| {
            parameters
                .get("properties")
                .zip(key.as_str())
                .is_some_and(|(all, key)| all.get(key).is_some())
        };
        if required.iter().all(declares) {
            parameters.entry("additionalProperties").or_insert(false.into());
        }
    }
    Tool { name: tool.name.clone(), parameters: parameters.into() }
}

fn body(rules: &mut Rules, syntax: &Syntax, root: &Value) -> Result<String> {
    match syntax.body {
        Body::Literal(Dialect::Python) => rules.alternatives(root, root, &mut |rules, schema| {
            let members =
                rules.members(schema, false, &text(", "), &mut |rules, key, schema| {
                    Ok(format!(
                        "{} {}",
                        text(&format!("{key}=")),
                        rules.value(root, schema, Dialect::Python)?
                    ))
                })?;
            Ok(format!(r#""(" {members} ")""#))
        }),
        Body::Literal(dialect) => rules.value(root, root, dialect),
        Body::Tags(tags) => rules.alternatives(root, root, &mut |rules, schema| {
            // Parameters are followed by the same whitespace as the head.
            let space = fixed(&syntax.head[syntax.head.trim_end_matches(['\n', '~']).len()..]);
            rules.members(schema, false, "", &mut |rules, key, schema| {
                Ok(format!("{} {space}", tagged(rules, root, tags, key, schema)?))
            })
        }),
        Body::Code => unreachable!("code is never sampled under a grammar"),
    }
}

/// One parameter with its tags. Strings are written bare.
fn tagged(
    rules: &mut Rules,
    root: &Value,
    tags: Tags,
    key: &str,
    schema: &Value,
) -> Result<String> {
    let ending = format!("{}{}", tags.padding, tags.close);
    let open = |is_string| marker(&format!("{}{}", tags.open, tags.padding), key, is_string);
    let other = |value: String| format!("{} {value} {}", open(false), text(&ending));
    if tags.values == Dialect::Json
        && !["string", "boolean", "null"]
            .iter()
            .any(|kind| super::schema::allows(root, schema, kind))
    {
        return Ok(other(rules.json(root, schema, " ?")));
    }
    rules.alternatives(root, schema, &mut |rules, schema| {
        let forms: Vec<_> = match choices(schema) {
            Some(values) => {
                let form = |value: &Value| match value {
                    Value::String(string) => {
                        format!("{} {}", open(true), text(&format!("{string}{ending}")))
                    }
                    _ => other(constant(value, Dialect::Python)),
                };
                values.iter().map(form).collect()
            }
            None => {
                let form = |kind| match kind {
                    "string" => Ok(format!(
                        "{} {}",
                        open(true),
                        rules.raw_string(schema, tags.padding, tags.close)
                    )),
                    // Templates write these through Jinja, as Python does.
                    "boolean" | "null" => {
                        rules.typed(root, schema, kind, Dialect::Python).map(other)
                    }
                    _ => rules.typed(root, schema, kind, tags.values).map(other),
                };
                // A bare string can spell any other value, and is then read as that value.
                let kinds = declared_types(schema);
                let is_open = schema.get("type").is_none() && !tags.open.contains("$string");
                if is_open { vec!["string"] } else { kinds }
                    .into_iter()
                    .map(form)
                    .collect::<Result<_>>()?
            }
        };
        Ok(format!("({})", forms.join(" | ")))
    })
}
