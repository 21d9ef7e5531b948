"""A published model without any tool format of its own."""

from dataclasses import dataclass

import pytest
from chat.architectures import SMOLLM2
from dragoman import ChatModel, ChatSession


@pytest.fixture(scope="module")
def model():
    with ChatModel(SMOLLM2) as model:
        yield model


def test_a_round_of_call_result_and_answer(model):
    asked = []

    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        asked.append(city)
        return "9 degrees and raining"

    chat = ChatSession(model, tools=[get_weather])
    reply = chat.run("What is the weather in Oslo?", temperature=0, max_tokens=100)
    assert (model.template.format, asked) == ("generic", ["Oslo"])
    assert [turn["role"] for turn in chat.messages] == ["user", "assistant", "tool", "assistant"]
    assert reply.finish_reason == "stop"
    assert "9" in reply.content


def test_a_reply_as_a_dataclass(model):
    @dataclass
    class Capital:
        city: str

    reply = ChatSession(model).send("What is the capital of France?", schema=Capital, temperature=0)
    assert reply.parsed == Capital("Paris")
