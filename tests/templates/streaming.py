"""Reads a reply in every way, and checks that all agree."""

import json
import random


def outline(reply):
    calls = [(call.name, call.arguments) for call in reply.tool_calls]
    invalid = [call.raw_text for call in reply.invalid_tool_calls]
    return reply.content, reply.reasoning, calls, invalid


def check_deltas(deltas, reply):
    """The deltas join to the reply, so no marker leaked and nothing was taken back."""
    assert "".join(delta.content for delta in deltas) == reply.content
    assert "".join(delta.reasoning for delta in deltas) == reply.reasoning
    pieces = [piece for delta in deltas for piece in delta.tool_calls]
    for call in reply.tool_calls:
        [first] = [piece for piece in pieces if piece.id == call.id]
        arguments = "".join(piece.arguments for piece in pieces if piece.index == first.index)
        assert (first.name, json.loads(arguments)) == (call.name, call.arguments)


def read(make_parser, text, finish_reason="stop"):
    """The reply, which is the same whole, a character at a time and at random cuts."""
    whole = make_parser().finish(finish_reason, rest=text)
    rng = random.Random(text)
    places = range(len(text) + 1)
    for cuts in [places, *(sorted(rng.choices(places, k=count)) for count in (1, 3, 9, 27))]:
        parser = make_parser()
        chunks = [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        deltas = [delta for chunk in chunks for delta in parser.feed(chunk)] + parser.flush()
        reply = parser.finish(finish_reason)
        assert outline(reply) == outline(whole), chunks
        assert reply.raw_text == text
        check_deltas(deltas, reply)
    return whole
