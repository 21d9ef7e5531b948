"""Real checkpoints whose weights are set so that they say what a test needs."""

from itertools import pairwise

import numpy as np
from chat.tiny import FIRST_EXTRA, IM_END, Tiny, write_tokenizer
from dragoman import ChatModel

WIDTH = 320

# Hermes' format. The prompt ends with the last character of the last message, which is the cue.
TOOL_TEMPLATE = """
{%- if tools %}<|im_start|>system
<tools>{% for tool in tools %}{{ tool | tojson }}{% endfor %}</tools><|im_end|>
{% endif %}
{%- for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}
{{- m.content or '' }}
{%- for call in m.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{{ (messages[-1].content or ' ')[-1] }}{% endif %}"""


def _wide(count, **settings):
    sizes = {"vocab_size": count, "hidden_size": WIDTH, "num_hidden_layers": 1}
    return Tiny("llama", sizes | {"num_attention_heads": 10} | settings)


def write_scripted(folder, scripts, template=TOOL_TEMPLATE, context_size=4096):
    """After a prompt that ends with a cue character, says that cue's pieces and ends its turn.

    Each token decides the next, so no piece may be used twice. A piece may also be an id.
    """
    pieces = [piece for script in scripts.values() for piece in script if isinstance(piece, str)]
    extra = [piece.encode() for piece in pieces if len(piece.encode()) > 1]

    def id_of(piece):
        if isinstance(piece, int):
            return piece
        return FIRST_EXTRA + extra.index(piece.encode()) if piece.encode() in extra else ord(piece)

    count = FIRST_EXTRA + len(extra)
    following = np.full(count, IM_END)
    for cue, script in scripts.items():
        for token, next_token in pairwise(map(id_of, [cue, *script])):
            following[token] = next_token

    tiny = _wide(count, max_position_embeddings=context_size)
    weights = {name: np.zeros_like(values) for name, values in tiny.weights().items()}
    weights["model.norm.weight"] += 1
    weights["model.embed_tokens.weight"] = np.eye(count, WIDTH)
    weights["lm_head.weight"][following, np.arange(count)] = 1
    tiny.write(folder, weights)
    write_tokenizer(folder, extra, chat_template=template)
    return folder


def write_reciting(folder, prompt, reply):
    """After the bytes `prompt`, says the bytes `reply` one per token, and ends its turn."""
    tiny = _wide(WIDTH)
    weights = tiny.weights() | {"lm_head.weight": np.eye(WIDTH)}
    with ChatModel(tiny.write(folder / "probe", weights), precision="float32") as probe:
        states = probe.logits([*prompt, *reply])[len(prompt) - 1 :]
    wanted = np.eye(WIDTH)[[*reply, IM_END]]
    weights["lm_head.weight"] = np.linalg.lstsq(states, wanted, rcond=None)[0].T
    return tiny.write(folder / "model", weights)
