"""Templates by name, for models that come without one. Polyfills add tools to all of them."""

from __future__ import annotations


def _turns(start: str, header: str, end: str) -> str:
    """A template in which each turn is `header`, with the role for `ROLE`, text and `end`."""
    before, after = header.split("ROLE")
    opening = header.replace("ROLE", "assistant")
    return (
        f"{{{{ {start} }}}}"
        "{% for message in messages %}"
        f"{{{{ {before!r} + message.role + {after!r} + message.content + {end!r} }}}}"
        "{% endfor %}"
        f"{{% if add_generation_prompt %}}{{{{ {opening!r} }}}}{{% endif %}}"
    )


def _pairs(user: str, assistant: str, prompt: str = "") -> str:
    """A template with user and assistant turns only, each an expression of `text`."""
    return (
        "{{ bos_token }}"
        "{% for message in messages %}{% set text = message.content | trim %}"
        f"{{% if message.role == 'user' %}}{{{{ {user} }}}}"
        f"{{% elif message.role == 'assistant' %}}{{{{ {assistant} }}}}{{% endif %}}"
        "{% endfor %}"
        f"{{% if add_generation_prompt %}}{{{{ {prompt!r} }}}}{{% endif %}}"
    )


TEMPLATES = {
    "chatml": _turns("''", "<|im_start|>ROLE\n", "<|im_end|>\n"),
    "llama3": _turns("bos_token", "<|start_header_id|>ROLE<|end_header_id|>\n\n", "<|eot_id|>"),
    "phi3": _turns("''", "<|ROLE|>\n", "<|end|>\n"),
    "phi4": _turns("''", "<|im_start|>ROLE<|im_sep|>", "<|im_end|>"),
    "granite": _turns("''", "<|start_of_role|>ROLE<|end_of_role|>", "<|end_of_text|>\n"),
    "zephyr": _turns("''", "<|ROLE|>\n", "</s>\n"),
    "gemma": _pairs(
        r"'<start_of_turn>user\n' + text + '<end_of_turn>\n'",
        r"'<start_of_turn>model\n' + text + '<end_of_turn>\n'",
        "<start_of_turn>model\n",
    ),
    "mistral": _pairs("'[INST] ' + text + ' [/INST]'", "' ' + text + eos_token"),
    "llama2": _pairs("'[INST] ' + text + ' [/INST]'", "' ' + text + ' ' + eos_token + bos_token"),
    "vicuna": _pairs("'USER: ' + text + ' '", "'ASSISTANT: ' + text + eos_token", "ASSISTANT:"),
}
