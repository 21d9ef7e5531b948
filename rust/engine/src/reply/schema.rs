//! Which kinds of value a JSON Schema allows. Tag formats write strings bare, so only the schema
//! tells `42` from `"42"`.

use serde_json::Value;

/// References may form cycles, so a walk ends after this many schemas.
const MAX_VISITS: usize = 256;
pub(super) const ALL_TYPES: [&str; 7] =
    ["string", "integer", "number", "boolean", "null", "array", "object"];

/// What a `$ref` within `root` points to.
pub(super) fn resolve<'a>(root: &'a Value, reference: &Value) -> Option<&'a Value> {
    root.pointer(reference.as_str()?.strip_prefix('#')?)
}

pub(super) fn type_of(value: &Value) -> &'static str {
    match value {
        Value::String(_) => "string",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// The types that a schema names itself, or all.
pub(super) fn declared_types(schema: &Value) -> Vec<&str> {
    match &schema["type"] {
        Value::String(name) => vec![name],
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        _ => ALL_TYPES.into(),
    }
}

/// The values of `enum` or `const`.
pub(super) fn choices(schema: &Value) -> Option<&[Value]> {
    schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
}

/// Whether `schema` may allow a value of a type. It errs towards yes.
pub(super) fn allows(root: &Value, schema: &Value, kind: &str) -> bool {
    fn walk(root: &Value, schema: &Value, kind: &str, budget: &mut usize) -> bool {
        let Some(rest) = budget.checked_sub(1) else { return true };
        *budget = rest;
        let is_kind = |name: &str| {
            name == kind || matches!((name, kind), ("number", "integer") | ("integer", "number"))
        };
        let mut branch = |schema| walk(root, schema, kind, budget);
        declared_types(schema).into_iter().any(is_kind)
            && choices(schema).is_none_or(|values| values.iter().map(type_of).any(is_kind))
            && resolve(root, &schema["$ref"]).is_none_or(&mut branch)
            && ["anyOf", "oneOf"]
                .iter()
                .all(|key| schema[key].as_array().is_none_or(|list| list.iter().any(&mut branch)))
            && schema["allOf"].as_array().is_none_or(|list| list.iter().all(&mut branch))
    }
    walk(root, schema, kind, &mut { MAX_VISITS })
}

/// Whether no value can suit two of `branches`: they differ in type, in their listed values, or
/// in the listed values of a property that they require.
pub(super) fn exclusive(root: &Value, branches: &[Value]) -> bool {
    let disjoint = |a: &Value, b: &Value| {
        choices(a).zip(choices(b)).is_some_and(|(a, b)| a.iter().all(|value| !b.contains(value)))
    };
    let apart = |a: &Value, b: &Value| {
        let [a, b] = [a, b].map(|schema| resolve(root, &schema["$ref"]).unwrap_or(schema));
        let tells_apart = |key: &str| disjoint(&a["properties"][key], &b["properties"][key]);
        let required = |schema: &Value| {
            schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .any(tells_apart)
        };
        let mut shared =
            ALL_TYPES.iter().filter(|kind| allows(root, a, kind) && allows(root, b, kind));
        disjoint(a, b) || shared.all(|&kind| kind == "object" && (required(a) || required(b)))
    };
    branches.iter().enumerate().all(|(index, a)| branches[..index].iter().all(|b| apart(a, b)))
}

/// A part of `root` with copies of all that it refers to, and of nothing else.
pub(super) fn self_contained(root: &Value, mut part: Value) -> Value {
    let mut references = Vec::new();
    renumber(root, &mut part, &mut references);
    let mut definitions = serde_json::Map::new();
    while let Some(mut target) =
        references.get(definitions.len()).and_then(|reference| resolve(root, reference)).cloned()
    {
        renumber(root, &mut target, &mut references);
        if let Some(target) = target.as_object_mut() {
            target.remove("$id");
        }
        definitions.insert(definitions.len().to_string(), target);
    }
    if !definitions.is_empty() {
        part["$defs"] = definitions.into();
    }
    part
}

/// Points each reference at its place in `references`, to which new ones are added.
fn renumber(root: &Value, schema: &mut Value, references: &mut Vec<Value>) {
    match schema {
        Value::Array(items) => items.iter_mut().for_each(|item| renumber(root, item, references)),
        Value::Object(members) => {
            for (key, member) in members {
                if key != "$ref" || resolve(root, member).is_none() {
                    renumber(root, member, references);
                    continue;
                }
                let known = references.iter().position(|reference| reference == member);
                let place = known.unwrap_or(references.len());
                let original = std::mem::replace(member, format!("#/$defs/{place}").into());
                references.extend(known.is_none().then_some(original));
            }
        }
        _ => {}
    }
}
