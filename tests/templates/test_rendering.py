import json
import pickle
from datetime import datetime

import pytest
from dragoman import ChatTemplate, InputError, TemplateError
from templates.corpus import HELLO, conversations, read_lines, source


def render_case(data, case):
    conversation = conversations(data)[case["conversation"]]
    return ChatTemplate(source(data, case["template"])).render(
        conversation["messages"],
        conversation["tools"],
        add_generation_prompt=conversation["add_generation_prompt"],
        polyfills=False,
        now=datetime.fromisoformat(case["now"]),
        **case["variables"],
    )


def test_renders_as_transformers_does(data):
    cases = [c for c in read_lines(data / "chat-templates/expected.jsonl") if "output" in c]
    different = [case for case in cases if render_case(data, case) != case["output"]]
    assert len(cases) - len(different) >= 561
    # What is left are accidents of Jinja2: escaped HTML in a prompt, and a method read as a type.
    assert all("&#34;" in case["output"] or "Union[]" in case["output"] for case in different)


def test_a_templates_own_errors_keep_their_message(data):
    cases = read_lines(data / "chat-templates/expected.jsonl")
    refusals = [case for case in cases if case.get("error", {}).get("type") == "TemplateError"]
    assert refusals
    for case in refusals:
        with pytest.raises(TemplateError) as raised:
            render_case(data, case)
        assert str(raised.value) == case["error"]["message"]


@pytest.mark.parametrize("polyfills", [False, True])
def test_filters_and_the_clock_add_no_escapes(polyfills):
    template = ChatTemplate(
        "{{ strftime_now('%d %b %Y') }}|{{ tools[0].function | tojson(ensure_ascii=False) }}|"
        "{{ messages | rejectattr('role', 'equalto', 'system') | map(attribute='content') | join }}"
    )
    function = {
        "name": "size",
        "description": "Größe <cm> & 天气",
        "parameters": {"type": "object", "properties": {}},
    }
    tools = [{"type": "function", "function": function}]
    text = template.render(HELLO, tools, polyfills=polyfills, now=datetime(2026, 1, 2))
    assert text == f"02 Jan 2026|{json.dumps(function, ensure_ascii=False)}|Hello"


def test_a_syntax_error_names_its_line():
    with pytest.raises(TemplateError, match="line 3"):
        ChatTemplate("{{ bos_token }}\n\n{% for message in %}{% endfor %}")


def test_a_failure_while_rendering_names_its_cause_and_line():
    with pytest.raises(TemplateError, match=r"line 2.*no_such_filter"):
        ChatTemplate("{{ bos_token }}\n{{ messages | no_such_filter }}").render(HELLO)


def test_an_endless_template_is_stopped():
    loops = "{% for a in range(9999) %}{% for b in range(9999) %}{% for c in range(9999) %}"
    with pytest.raises(TemplateError, match="fuel"):
        ChatTemplate(loops + "{% endfor %}" * 3).render(HELLO, polyfills=False)


@pytest.mark.parametrize("code", ["messages.clear()", "strftime_now.__self__.year + 1"])
def test_a_template_reaches_no_python_object(code):
    messages = list(HELLO)
    with pytest.raises(TemplateError):
        ChatTemplate(f"{{{{ {code} }}}}").render(messages, polyfills=False)
    assert messages == HELLO


def test_values_arrive_unchanged():
    value = {
        "text": "%} {{ x }} \\ \" ' \x00\x1f\x7f\u2028\r\n 🙂",
        "numbers": [0, -1, 2**63, -(2**63), 0.5, 1e-7, -1e100],
        "items": [None, True, False, {}, []],
    }
    text = ChatTemplate("{{ value | tojson }}").render(HELLO, polyfills=False, value=value)
    assert text == json.dumps(value, ensure_ascii=False)


def test_a_saved_template_may_have_a_byte_order_mark_and_windows_line_ends():
    clean = "{% for message in messages %}\n{{ message.content }}\n{% endfor %}\n"
    assert ChatTemplate("\ufeff" + clean.replace("\n", "\r\n")).render(HELLO) == "Hello\n"


def test_variables_of_a_call_override_those_of_the_template():
    template = ChatTemplate("{{ bos_token }}{{ mood }} {{ messages[0].content }}", "<s>", mood="a")
    assert template.render(HELLO) == "<s>a Hello"
    assert template.render(HELLO, mood="b") == "<s>b Hello"
    assert template.prepare(HELLO, variables={"mood": "c"}).text == "<s>c Hello"
    assert pickle.loads(pickle.dumps(template)).render(HELLO) == "<s>a Hello"
    with pytest.raises(InputError, match="name of a template variable"):
        template.prepare(HELLO, variables={"a %}": 1})


def test_the_tool_use_template_serves_chats_with_tools(data):
    hermes = source(data, "NousResearch-Hermes-3-Llama-3.1-8B-tool_use")
    tools = conversations(data)["tools_offered"]["tools"]
    named = [{"name": "default", "template": "chatml"}, {"name": "tool_use", "template": hermes}]
    template = ChatTemplate(named)
    assert template.render(HELLO) == ChatTemplate("chatml").render(HELLO)
    assert template.render(HELLO, tools) == ChatTemplate(hermes).render(HELLO, tools)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            None,
            "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n",
        ),
        ("Gemma", "<s><start_of_turn>user\nS\nU<end_of_turn>\n<start_of_turn>model\n"),
        (
            "llama3",
            "<s><|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|>"
            "<|start_header_id|>user<|end_header_id|>\n\nU<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
        ),
        ("mistral", "<s>[INST] S\nU [/INST]"),
        ("phi3", "<|system|>\nS<|end|>\n<|user|>\nU<|end|>\n<|assistant|>\n"),
    ],
)
def test_built_in_templates(name, expected):
    messages = [{"role": "system", "content": "S"}, {"role": "user", "content": "U"}]
    assert ChatTemplate(name, bos_token="<s>").render(messages) == expected


def test_an_unknown_name_is_not_taken_for_a_template():
    with pytest.raises(TemplateError, match="chatml, llama3"):
        ChatTemplate("chatlm")
