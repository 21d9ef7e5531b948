"""The published templates and their reference results."""

import json
from functools import cache

from dragoman import ChatTemplate


def read_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


def names(data):
    return sorted(path.stem for path in (data / "chat-templates").glob("*.jinja"))


def source(data, name):
    return (data / "chat-templates" / f"{name.removesuffix('.jinja')}.jinja").read_text("utf-8")


@cache
def template(data, name):
    return ChatTemplate(source(data, name), bos_token="<s>", eos_token="</s>")


@cache
def conversations(data):
    listed = json.loads((data / "chat-templates/conversations.json").read_text("utf-8"))
    return {conversation["id"]: conversation for conversation in listed}


def schema_rows(data):
    return [row for path in sorted(data.glob("json-schema/*.jsonl")) for row in read_lines(path)]


def tool(name, required=(), description="A tool.", **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def message(role, content, **fields):
    return {"role": role, "content": content, **fields}


def call(id, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": id, "type": "function", "function": function}


WEATHER = tool("weather", ["city"], city={"type": "string", "description": "A city."})
CLOCK = tool("clock")
ADD = tool("add", ["a", "b"], a={"type": "integer"}, b={"type": "integer"})
TOOLS = [WEATHER, CLOCK, ADD]
HELLO = [message("user", "Hello")]
