"""A chat model that says what a test tells it to, behind a real template and real safeguards."""

import re
from dataclasses import dataclass
from types import SimpleNamespace

from chat.tiny import IM_END


@dataclass
class Asked:
    prompt: str
    ids: list
    decoding: dict
    scope: str

    @property
    def text(self):
        """What a prompt with labels gives to translate."""
        return re.search(r"\n(?:English|French): (.*)\n", self.prompt)[1]

    @property
    def grammar(self):
        return self.decoding.get("grammar")


class ScriptedChatCore:
    """Stands in for the core of a model with a token for each byte. `script` gets an `Asked`."""

    def __init__(self, model, script):
        self.asked = []
        self.batch_sizes = []
        self._model, self._core, self._script = model, model._core, script

    def __getattr__(self, name):
        return getattr(self._core, name)

    def generate(self, inputs, decoding, vocabulary):
        self._core.generate([], decoding, vocabulary)  # Checks the options, and any grammar.
        self.batch_sizes += [len(inputs)] if inputs else []
        outcomes = [self._outcome(each, decoding) for each in inputs]
        words = iter(re.findall(r"\s*\S+", outcomes[0].hypotheses[0].text) if outcomes else ())
        return SimpleNamespace(
            wait=lambda: outcomes,
            is_done=lambda: True,
            read=lambda: next((([], word) for word in words), None),
            cancel=lambda: None,
        )

    def _outcome(self, request, decoding):
        ids = request["prompt"]
        self.asked.append(Asked(self._model.detokenize(ids), ids, decoding, request["scope"]))
        tokens = [*self._script(self.asked[-1]).encode(), IM_END]
        kept = tokens[: request["max_tokens"]]
        hypothesis = SimpleNamespace(
            tokens=kept,
            text=bytes(token for token in kept if token != IM_END).decode(errors="ignore"),
            logprobs=[-0.5] * len(kept),
            finish_reason="stop" if kept == tokens else "length",
            alignment=b"",
        )
        times = dict.fromkeys(["prompt_seconds", "generation_seconds", "first_token_seconds"], 1.0)
        return SimpleNamespace(hypotheses=[hypothesis], cached_tokens=0, **times)


def in_turn(*replies):
    """A script that gives these replies one after another, and then repeats the last."""
    left = list(replies)
    return lambda asked: left.pop(0) if left[1:] else left[0]
