"""A decoder that says what a test tells it to, behind a real tokenizer and real safeguards."""

from itertools import chain, repeat
from types import SimpleNamespace

PREFIX = "translate English to German: "


class ScriptedCore:
    """Stands in for T5-small's core. `script` maps a sentence to its translation, or to ids."""

    def __init__(self, model, script):
        self.sentences = []
        self._core, self._tokenizer, self._script = (
            model.core,
            model.family.source_tokenizer,
            script,
        )

    def __getattr__(self, name):
        return getattr(self._core, name)

    def generate(self, inputs, decoding):
        outcomes = [self._outcome(each) for each in inputs]
        answers = chain([False] * self.delay(), repeat(True))
        return SimpleNamespace(
            wait=lambda: outcomes, is_done=answers.__next__, read=lambda: None, cancel=lambda: None
        )

    def delay(self):
        """How often a job says that it is not done yet."""
        return 3

    def _outcome(self, request):
        sentence = self._tokenizer.decode(request["source"][:-1]).removeprefix(PREFIX)
        self.sentences.append(sentence)
        said = self._script(sentence)
        tokens = [*(self._tokenizer.encode(said) if isinstance(said, str) else said), 1]
        kept = tokens[: request["max_tokens"]]
        reason = "stop" if kept == tokens else "length"
        hypothesis = SimpleNamespace(tokens=kept, logprobs=[-0.5] * len(kept), finish_reason=reason)
        times = dict.fromkeys(["prompt_seconds", "generation_seconds", "first_token_seconds"], 1.0)
        return SimpleNamespace(hypotheses=[hypothesis], cached_tokens=0, **times)


def kinds(result):
    return [warning.kind.value for warning in result.warnings]
