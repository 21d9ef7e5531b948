"""The `dragoman` command, with faults in the replies to certain messages."""

import sys
from dataclasses import replace
from itertools import islice

from dragoman import ChatModel, InvalidToolCall
from dragoman._streams import Stream
from dragoman.cli import main

chat_stream = ChatModel.chat_stream


def failing(stream, message):
    with stream:
        yield from islice(stream, 3)
    raise RuntimeError(f"injected while answering {message}")


def invalidating(stream, _):
    yield from stream
    invalid = InvalidToolCall("<tool_call>", "injected reason", "weather")
    return replace(stream.result, tool_calls=[], invalid_tool_calls=[invalid], finish_reason="stop")


def with_faults(model, messages, *arguments, **options):
    stream = chat_stream(model, messages, *arguments, **options)
    message = str(messages[-1].get("content"))
    fault = {"FAIL": failing, "INVALID": invalidating}.get(message.partition(" ")[0])
    return Stream(fault(stream, message), stream) if fault else stream


if __name__ == "__main__":
    ChatModel.chat_stream = with_faults
    sys.exit(main())
