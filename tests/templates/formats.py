"""Which template has which reply format, and turns written from the formats' descriptions."""

from templates.corpus import names

GENERIC = [
    "Apertus",
    "Apriel",
    "command-r-plus",
    "GigaChat",
    "IFM-K2",
    "Inkling",
    "Kimi-K3",
    "MiniMax-M1",
    "muse-",
    "Phi-3.5",
    "rwkv",
    "Solar",
    "tencent-Hy3",
    "translategemma",
]


def is_generic(name):
    return any(part in name for part in GENERIC)


def covered(data):
    return [name for name in names(data) if not is_generic(name)]


def _each(pattern, separator=""):
    """The calls for Oslo and Lima."""
    cities = enumerate(["Oslo", "Lima"])
    return separator.join(pattern.replace("CITY", city).replace("#", str(n)) for n, city in cities)


_ARGUMENTS = '{"city": "CITY"}'
_CALL = f'{{"name": "weather", "arguments": {_ARGUMENTS}}}'
_ARRAY = f"[{_each(_CALL, ', ')}]"
_COHERE = _each(
    f'{{"tool_call_id": "#", "tool_name": "weather", "parameters": {_ARGUMENTS}}}', ", "
)
_DSML = _each(
    '<｜DSML｜invoke name="weather">\n<｜DSML｜parameter name="city" string="true">CITY'
    "</｜DSML｜parameter>\n</｜DSML｜invoke>\n"
)
_HERMES = "Checking.\n" + _each(f"<tool_call>\n{_CALL}\n</tool_call>", "\n")

# The model says "Checking." and calls `weather` for Oslo and for Lima, as far as its format can.
CHECKING = {
    "ByteDance-Seed-OSS": "Checking.\n"
    + _each(
        "<seed:tool_call><function=weather><parameter=city>CITY</parameter></function>"
        "</seed:tool_call>"
    ),
    "Cohere2MoE": f"<|START_TEXT|>Checking.<|END_TEXT|><|START_ACTION|>[{_COHERE}]<|END_ACTION|>",
    "CohereForAI-c4ai-command-r7b-12-2024-tool_use": "<|START_RESPONSE|>Checking.<|END_RESPONSE|>"
    f"<|START_ACTION|>[{_COHERE}]<|END_ACTION|>",
    "GLM-4.6": "Checking."
    + _each(
        "\n<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>CITY</arg_value>\n</tool_call>"
    ),
    "GLM-4.7-Flash": "Checking."
    + _each("<tool_call>weather<arg_key>city</arg_key><arg_value>CITY</arg_value></tool_call>"),
    "HuggingFaceTB-SmolLM3-3B": _HERMES,
    "LFM2.5-8B-A1B": "Checking.<|tool_call_start|>[weather(city=\"Oslo\"), weather(city='Lima')]"
    "<|tool_call_end|>",
    "MiniMax-M2": "Checking.\n<minimax:tool_call>\n"
    + _each('<invoke name="weather">\n<parameter name="city">CITY</parameter>\n</invoke>\n')
    + "</minimax:tool_call>",
    "Mistral-Small-3.2-24B-Instruct-2506": "Checking."
    + _each(f"[TOOL_CALLS]weather[CALL_ID]k3P9x2Qa#[ARGS]{_ARGUMENTS}"),
    "NVIDIA-Nemotron-Nano-v2": f"Checking.<TOOLCALL>{_ARRAY}</TOOLCALL>",
    "Qwen-Qwen3-0.6B": _HERMES,
    "Qwen3-Coder": "Checking.\n"
    + _each(
        "\n<tool_call>\n<function=weather>\n<parameter=city>\nCITY\n</parameter>\n</function>\n"
        "</tool_call>"
    ),
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": "Checking.<｜tool▁calls▁begin｜>"
    + _each(
        f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n```json\n{_ARGUMENTS}\n```"
        "<｜tool▁call▁end｜>"
    )
    + "<｜tool▁calls▁end｜>",
    "deepseek-ai-DeepSeek-V3.1": "Checking.<｜tool▁calls▁begin｜>"
    + _each(f"<｜tool▁call▁begin｜>weather<｜tool▁sep｜>{_ARGUMENTS}<｜tool▁call▁end｜>")
    + "<｜tool▁calls▁end｜>",
    "deepseek-ai-DeepSeek-V3.2": f"Checking.\n\n<｜DSML｜function_calls>\n{_DSML}"
    "</｜DSML｜function_calls>",
    "deepseek-ai-DeepSeek-V4": f"Checking.\n\n<｜DSML｜tool_calls>\n{_DSML}</｜DSML｜tool_calls>",
    "fireworks-ai-llama-3-firefunction-v2": f"Checking. functools{_ARRAY}",
    "google-gemma-4-31B-it": "Checking."
    + _each('<|tool_call>call:weather{city:<|"|>CITY<|"|>}<tool_call|>'),
    "ibm-granite-granite-3.3-2B-Instruct": f"Checking.<|tool_call|>{_ARRAY}",
    "meetkai-functionary-medium-v3.1": "Checking."
    + _each(f"<function=weather>{_ARGUMENTS}</function>"),
    "meetkai-functionary-medium-v3.2": "all\nChecking." + _each(f">>>weather\n{_ARGUMENTS}"),
    "meta-llama-Llama-3.1-8B-Instruct": '{"name": "weather", "parameters": {"city": "Oslo"}}',
    "microsoft-Phi-3.5-mini-instruct": f'{{"tool_calls": {_ARRAY}}}',
    "mistralai-Mistral-Nemo-Instruct-2407": "Checking.[TOOL_CALLS]["
    + _each(f'{{"name": "weather", "arguments": {_ARGUMENTS}, "id": "k3P9x2Qa7"}}', ", ")
    + "]",
    "moonshotai-Kimi-K2": "Checking.<|tool_calls_section_begin|>"
    + _each(
        f"<|tool_call_begin|>functions.weather:#<|tool_call_argument_begin|>{_ARGUMENTS}"
        "<|tool_call_end|>"
    )
    + "<|tool_calls_section_end|>",
    "openai-gpt-oss-120b": "<|channel|>commentary<|message|>Checking.<|end|><|start|>assistant"
    '<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city": "Oslo"}',
    "unsloth-mistral-Devstral-Small-2507": "Checking."
    + _each(f"[TOOL_CALLS]weather[ARGS]{_ARGUMENTS}"),
}
