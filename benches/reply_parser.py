"""Times the parsing of 1 MB replies, whole and streamed, and the compiling of large grammars.

Run with `python benches/reply_parser.py`. It exits with 1 if a whole parse takes over 100 ms, or a
grammar over a second.
"""

import json
import sys
import timeit
from functools import partial

from dragoman import ChatTemplate

SIZE = 1_000_000
CHUNK = 4  # Characters in a typical token.
HELLO = [{"role": "user", "content": "Hello"}]

TEMPLATE = """{# <think> </think> #}
{% for message in messages %}<|im_start|>{{ message.role }}
{{ tools | tojson if loop.first }}{{ message.content }}
{% for call in message.tool_calls %}CALL{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
JSON_CALLS = ChatTemplate(
    TEMPLATE.replace("CALL", "<tool_call>\n{{ call.function | tojson }}\n</tool_call>")
)
XML_CALLS = ChatTemplate(
    TEMPLATE.replace(
        "CALL",
        "<tool_call>\n<function={{ call.function.name }}>\n"
        "{% for key, value in call.function.arguments | items %}"
        "<parameter={{ key }}>\n{{ value }}\n</parameter>\n{% endfor %}</function>\n</tool_call>",
    )
)


def tool(name, **properties):
    return {"name": name, "parameters": {"type": "object", "properties": properties}}


def filled(unit):
    return unit * (SIZE // len(unit))


def json_call(text):
    return f"<tool_call>\n{json.dumps({'name': 'save', 'arguments': {'text': text}})}\n</tool_call>"


PROSE = filled('Tides "turn" when 1 < 2,\n{twice} a day. ')
SAVE = [tool("save", text={"type": "string"})]
REPLIES = {
    "content": (JSON_CALLS, PROSE),
    "near misses of a marker": (JSON_CALLS, filled("<tool_cal ")),
    "reasoning": (JSON_CALLS, f"<think>{PROSE}</think>Done."),
    "one JSON argument": (JSON_CALLS, json_call(PROSE)),
    "1,000 JSON calls": (JSON_CALLS, filled(json_call(PROSE[:850]) + "\n")),
    "one XML argument": (
        XML_CALLS,
        f"<tool_call>\n<function=save>\n<parameter=text>\n{PROSE}\n</parameter>\n"
        "</function>\n</tool_call>",
    ),
    "generic answer": (ChatTemplate("chatml"), json.dumps({"response": PROSE})),
}
GRAMMARS = {
    "maxLength 50000": [tool("save", text={"type": "string", "maxLength": 50000})],
    "60 tools": [
        tool(f"tool_{n}", codes={"type": "array", "items": {"pattern": rf"^\d{{3}}-{n}\w+$"}})
        for n in range(60)
    ],
}


def milliseconds(work):
    return min(timeit.repeat(work, number=1, repeat=3)) * 1000


def stream(template, text):
    parser = template.parser(SAVE)
    for start in range(0, len(text), CHUNK):
        parser.feed(text[start : start + CHUNK])
    parser.finish()


def main():
    too_slow = False
    print(f"{'1 MB of':26}{'whole':>10}{'per streamed token':>22}")
    for name, (template, text) in REPLIES.items():
        assert not template.parse(text, SAVE).invalid_tool_calls
        whole = milliseconds(partial(template.parse, text, SAVE))
        token = milliseconds(partial(stream, template, text)) * 1000 * CHUNK / len(text)
        print(f"{name:26}{whole:7.1f} ms{token:19.1f} µs")
        too_slow |= whole > 100
    print(f"\n{'grammar for':26}{'JSON':>10}{'XML':>10}")
    for name, tools in GRAMMARS.items():
        times = [milliseconds(partial(t.prepare, HELLO, tools)) for t in (JSON_CALLS, XML_CALLS)]
        print(f"{name:26}" + "".join(f"{time:7.1f} ms" for time in times))
        too_slow |= max(times) > 1000
    return int(too_slow)


if __name__ == "__main__":
    sys.exit(main())
