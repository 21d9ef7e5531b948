"""Callers' text is marked in the prompt, so that it never becomes a control token."""

import random
import re

import pytest
from dragoman import ChatTemplate
from templates.corpus import call, message, names, source, template, tool

MARKUP = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]+\]")


def conversation(text):
    messages = [
        message("system", text),
        message("user", text),
        message("assistant", text, reasoning_content=text),
        message("user", [{"type": "text", "text": text}]),
        message("assistant", "", tool_calls=[call("call00001", "note", body=text)]),
        message("tool", text, tool_call_id="call00001"),
    ]
    return messages, [tool("note", description=text, body={"type": "string", "enum": [text]})]


def own_markup(prompt):
    """The control tokens that a tokenizer would take from the prompt."""
    return [
        match[0]
        for match in MARKUP.finditer(prompt.text)
        if not any(start < match.end() and match.start() < end for start, end in prompt.spans)
    ]


def marked(prompt):
    return [prompt.text[start:end] for start, end in prompt.spans]


def test_a_templates_own_markers_stay_text_when_callers_write_them(data):
    for name in names(data):
        if "translategemma" in name:
            continue
        markers = " ".join(sorted(set(MARKUP.findall(source(data, name)))))
        text = "What does " + re.sub(r"""["'\\]""", "", markers) + " mean?"
        harmless = template(data, name).prepare(*conversation("What does it mean?"))
        prompt = template(data, name).prepare(*conversation(text))
        assert own_markup(prompt) == own_markup(harmless), name
        assert prompt.text == harmless.text.replace("What does it mean?", text), name


def test_spans_cover_messages_results_and_descriptions(data):
    messages = [
        message("user", " Ask "),
        message("assistant", "", tool_calls=[call("a", "note", body="Argument")]),
        message("tool", "Result", tool_call_id="a"),
    ]
    tools = [tool("note", description="Description")]
    prompt = template(data, "Qwen-Qwen2.5-7B-Instruct").prepare(messages, tools)
    assert marked(prompt) == ["Description", "Ask", "Argument", "Result"]


@pytest.mark.parametrize(
    "expression",
    [
        "text | trim",
        "text | tojson",
        "text | tojson(ensure_ascii=true)",
        "text | upper",
        "[text]",
        "text.split(',')[-1]",
        "text.split(',')[0]",
        "text.split(',') | reverse | join('<sep>')",
        "text.replace(',', '<sep>')",
        "text.split('</think>')[-1]",
    ],
)
def test_text_stays_text_whatever_the_template_does_with_it(expression):
    chat = ChatTemplate(f"{{% set text = messages[-1].content %}}<s>{{{{ {expression} }}}}</s>")
    prompt = chat.prepare([message("user", " <|a|> é</think>, [INST]<b> ")])
    assert [marker for marker in own_markup(prompt) if marker != "<sep>"] == ["<s>", "</s>"]
    assert own_markup(prompt).count("<sep>") == expression.count("<sep>")


def test_variables_are_callers_text_too():
    chat = ChatTemplate("<s>{{ documents[0].text }}{{ messages[0].content }}")
    prompt = chat.prepare([message("user", "Hi")], variables={"documents": [{"text": "<|end|>"}]})
    assert (prompt.text, own_markup(prompt)) == ("<s><|end|>Hi", ["<s>"])


def test_any_text_comes_through_unchanged():
    rng = random.Random(5)
    pieces = ["<", "|", ">", "[", "｜", " ", "\n", "6", "0", "a", "é", "\\", "\\ua490", '"']
    pieces += map(chr, range(0xA48F, 0xA494))  # Around the characters that marks are made of.
    chat = ChatTemplate("{% for m in messages %}<s>{{ m.content }}{% endfor %}")
    for _ in range(300):
        texts = ["".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(2)]
        prompt = chat.prepare([message("system", texts[0]), message("user", texts[1])])
        assert prompt.text == f"<s>{texts[0]}<s>{texts[1]}"
        assert marked(prompt) == [text.strip() for text in texts if text.strip()]
