"""What the templates of single families expect, beyond the OpenAI shapes."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any

from dragoman.reply import Message

_LLAMA_BUILTIN_TOOLS = {
    "brave_search": "query",
    "web_search": "query",
    "wolfram_alpha": "query",
    "code_interpreter": "code",
    "python": "code",
}


def tool_variables(source: str, tools: list[Any], now: datetime | None) -> dict[str, Any]:
    """The variables through which a template learns of the tools."""
    variables: dict[str, Any] = {"tools": tools or None}
    if " functools[" in source:  # FireFunction
        variables["functions"] = json.dumps(tools, ensure_ascii=False, indent=2) if tools else ""
        variables["datetime"] = (now or datetime.now()).strftime("%b %d %Y")
    if "<|python_tag|>" in source:  # Llama 3.1
        builtin = [tool["function"]["name"] for tool in tools if _is_llama_builtin(tool)]
        if builtin:
            variables["builtin_tools"] = builtin
    return variables


def reasoning_variables(reasoning: bool | None) -> dict[str, Any]:
    """The switches for reasoning, in all their spellings."""
    if reasoning is None:
        return {}
    switches = {"enable_thinking": reasoning, "thinking": reasoning}
    return switches if reasoning else switches | {"thinking_budget": 0}


def with_reasoning_aliases(message: Message) -> Message:
    if not (reasoning := message.get("reasoning_content")):
        return message
    plan = {"tool_plan": reasoning} if message.get("tool_calls") else {}
    return message | {"thinking": reasoning} | plan


def has_positional_ids(source: str) -> bool:
    """Kimi K2 calls `functions.NAME:INDEX`, and expects results to quote that."""
    return "<|tool_calls_section_begin|>" in source


def open_turn(prompt: str) -> str:
    """Adds the start of the model's turn where a template forgets it after tool results."""
    if prompt.endswith("<｜tool▁outputs▁end｜>"):  # DeepSeek R1
        return prompt + "<｜end▁of▁sentence｜><｜Assistant｜>"
    if prompt.endswith("<turn|>\n"):  # Gemma 4
        return prompt + "<|turn>model\n"
    return prompt


def _is_llama_builtin(tool: dict[str, Any]) -> bool:
    function = tool["function"]
    parameters = list(function["parameters"].get("properties", ()))
    return parameters == [_LLAMA_BUILTIN_TOOLS.get(function["name"])]
