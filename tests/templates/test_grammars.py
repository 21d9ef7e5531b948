"""Callers' own grammars and schemas, checked without a model."""

import itertools
import json
import random
import re
from dataclasses import dataclass

import pydantic
import pytest
from dragoman import ChatTemplate, GrammarError, Prompt
from dragoman._native import check_grammar
from templates.corpus import HELLO, schema_rows, template, tool

JSON_GBNF = r"""
root   ::= value
value  ::= object | array | string | number | ("true" | "null") ws  # a comment
object ::= "{" ws ( string ":" ws value ("," ws string ":" ws value)* )? "}" ws
array  ::= "[" ws (
             value ("," ws value)*
           )? "]" ws
string ::= "\"" ( [^"\\\x00-\x1F] | "\\" (["\\nt] | "u" [0-9a-f]{4}) )* "\"" ws
number ::= "-"? [0-9]+ ("." [0-9]+)? ws
ws     ::= | " " | "\n" [ \t]{0,20}
"""


def accepts(text, **options):
    return check_grammar(Prompt.from_text("", **options).grammar, text)


@pytest.mark.parametrize(
    ("grammar", "good", "bad"),
    [
        ('root ::= word "x"\nword ::= [a-z]+', "boxx", "boy"),
        ('root ::= word "x" | "(" root ")"\nword ::= [a-z]+', "((box))", "((box)"),
        ('root ::= [a-z]+ "(" root ")" | "if" [0-9]*', "iffy(if12)", "iffy"),
        (r'root ::= "\u00e9\x41\U0001F642" [\]/^-]{2,3} .', "éA🙂]/\n", "éA🙂a/\n"),
        ('\ufeffroot ::= A-b a_b\r\nA-b ::= "1"\r\na_b ::= "2"\r\n', "12", "21"),
        ('root ::= "a"{0} "b" | "(" root{0,0} root ")"', "(b)", "ab"),
        (JSON_GBNF, '{"a": [1.5, "é\\n\\u00e9", {}],\n  "b": null}', '{"a": [1,]}'),
        ('start: "a" NUMBER\nNUMBER: /[0-9]+/', "a12", "a"),
    ],
)
def test_gbnf_and_lark(grammar, good, bad):
    assert accepts(good, grammar=grammar)
    assert not accepts(bad, grammar=grammar)


def test_gbnf_strings_stay_lexemes():
    """Without them the parser would work on every character of every token."""
    grammar = Prompt.from_text("", grammar=JSON_GBNF).grammar
    assert re.search(r"^GBNF_\d+: .*x\{5d\}-.*\{1,\}$", grammar, re.MULTILINE)


def random_expression(rng, depth):
    """The same language in GBNF and as a regular expression."""
    kind = rng.choice(["atom", "sequence", "sequence", "choice", "repeat", "repeat"])
    if depth == 0 or kind == "atom":
        atom = rng.choice(['"a"', '"b"', '"ab"', '"c"', "[ab]", "[^a<>]"])
        return atom, atom.strip('"')
    (a, x), (b, y) = (random_expression(rng, depth - 1) for _ in range(2))
    count = rng.choice(["*", "+", "?", "{2}", "{1,2}"])
    return {
        "sequence": (f"{a} {b}", f"{x}{y}"),
        "choice": (f"({a} | {b})", f"(?:{x}|{y})"),
        "repeat": (f"({a}){count}", f"(?:{x}){count}"),
    }[kind]


@pytest.mark.parametrize("seed", range(40))
def test_gbnf_means_what_it_says_whatever_the_lexer_prefers(seed):
    gbnf, regex = random_expression(random.Random(seed), 4)
    grammar = Prompt.from_text("", grammar=f'root ::= {gbnf} | "<" root ">"').grammar
    for length in range(5):
        for text in map("".join, itertools.product("abc", repeat=length)):
            assert check_grammar(grammar, f"<{text}>") == bool(re.fullmatch(regex, text)), text


@pytest.mark.parametrize(
    ("regex", "good", "bad"),
    [
        (r"^\d{2}/\d{2}$", "03/12", "3/12"),
        ("a\\/b\n", "a/b\n", "a/b"),
        (re.compile("yes|no", re.IGNORECASE), "YES", "yes no"),
    ],
)
def test_regex(regex, good, bad):
    assert accepts(good, regex=regex)
    assert not accepts(bad, regex=regex)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grammar": 'root ::= "a"\nnext ::= ("b"'}, "line 2"),
        ({"grammar": "root ::= missing"}, "no rule 'missing'"),
        ({"grammar": 'first ::= "a"'}, "no rule 'root'"),
        ({"grammar": "root ::= " + "(" * 9999}, "nested too deeply"),
        ({"schema": '{"type": "object"}'}, "must be a dict or a type"),
        ({"schema": {"type": "array", "uniqueItems": True}, "strict": True}, "uniqueItems"),
        ({"schema": {"$ref": "other.json"}}, "other.json"),
    ],
)
def test_what_cannot_be_enforced_is_refused(options, cause):
    with pytest.raises(GrammarError, match=cause):
        ChatTemplate().prepare(HELLO, **options)


@pytest.mark.parametrize("name", ["Qwen-Qwen3-0.6B", "Qwen3-Coder", "google-gemma-4-31B-it"])
def test_an_invalid_pattern_names_its_tool_and_property(data, name):
    tools = [tool("lookup", code={"type": "string", "pattern": "([a"})]
    with pytest.raises(GrammarError, match=r"(?s)lookup.*code"):
        template(data, name).prepare(HELLO, tools)


@dataclass
class Winner:
    name: str
    runner_up: "Winner | None" = None


class Score(pydantic.BaseModel):
    points: int

    @pydantic.field_validator("points")
    @classmethod
    def is_even(cls, points):
        if points % 2:
            raise ValueError("points come in pairs")
        return points


@pytest.mark.parametrize(
    ("schema", "text", "parsed"),
    [
        (Winner, '{"name": "Ada", "runner_up": {"name": "Bo"}}', Winner("Ada", Winner("Bo"))),
        (Score, '{"points": 4}', Score(points=4)),
        (list[int], "[1, 2]", [1, 2]),
        ({"type": "string", "pattern": r"^\p{Lu}+$"}, '"ÉA"', "ÉA"),
    ],
)
def test_a_reply_is_parsed_to_the_type_of_its_schema(schema, text, parsed):
    assert accepts(text, schema=schema)
    assert ChatTemplate().parse(text, schema=schema).parsed == parsed


def test_a_type_leaves_no_room_for_other_keys():
    assert not accepts('{"name": "Ada", "age": 3}', schema=Winner)
    assert not accepts('{"points": 4, "age": 3}', schema=Score)


def test_a_reply_that_does_not_parse_says_why():
    reply = ChatTemplate().parse('{"points": 3}', schema=Score)
    assert (reply.content, reply.parsed) == ('{"points": 3}', None)
    assert "points come in pairs" in reply.parse_error

    parser = ChatTemplate().prepare(HELLO, schema={"type": "integer"}).parser()
    reply = parser.finish("length", rest="12")
    assert (reply.parsed, reply.finish_reason) == (None, "length")


def test_grammars_reject_the_invalid_instances_of_real_schemas(data):
    checked = 0
    for row in schema_rows(data):
        try:
            grammar = Prompt.from_text("", schema=row["schema"]).grammar
        except GrammarError:
            continue
        for test in row["tests"]:
            if not test["valid"] and not test.get("format_only"):
                assert not check_grammar(grammar, json.dumps(test["data"])), row["id"]
                checked += 1
    assert checked > 20
