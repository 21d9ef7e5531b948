"""T5, Flan-T5, mT5 and MADLAD-400, which read their task from the start of the text."""

import re
from collections.abc import Sequence
from typing import Any

from dragoman._hub import ModelFiles
from dragoman.errors import InputError
from dragoman.text.languages import LanguageSet
from dragoman.translation.families.base import Direction, Family
from dragoman.translation.tokenizers import prefer_sentencepiece

_TASK = re.compile(r"translation_(\w+)_to_(\w+)")
_TAG = re.compile(r"<2([a-z]{2,3}(?:[-_]\w+)*)>")


class T5(Family):
    def __init__(self, files: ModelFiles, prefix: str | None = None) -> None:
        super().__init__(files)
        self.source_tokenizer = self.target_tokenizer = prefer_sentencepiece(files, "spiece.model")
        self._prefix = prefix
        self._tasks: dict[tuple[str | None, ...], dict[str, Any]] = {}
        if prefix is not None:
            return
        ids = self.source_tokenizer.ids
        tags = (_TAG.fullmatch(piece) for piece in ids if piece.startswith("<2"))
        self.tags = {tag[0]: ids[tag[0]] for tag in tags if tag}
        if self.tags:
            self.targets = LanguageSet("target", (tag[2:-1] for tag in self.tags))
            return
        for name, task in (self.config.get("task_specific_params") or {}).items():
            if pair := _TASK.fullmatch(name):
                self._tasks[pair.groups()] = task
        if self._tasks:  # These models also learnt to continue a text, and at times fall into that.
            self.least_score = -1.0
        self.sources = LanguageSet("source", (str(source) for source, _ in self._tasks))
        self.targets = LanguageSet("target", (str(target) for _, target in self._tasks))

    def settings(self, direction: Direction) -> dict[str, Any]:
        if self._tasks and direction not in self._tasks:
            pairs = ", ".join(f"{source} to {target}" for source, target in self._tasks)
            raise InputError(f"{self.files.name} translates only {pairs}.")
        # A task's `early_stopping` is left out: `generate` does not read it either, and it would
        # change one translation in fourteen for a less likely one.
        task = self._tasks.get(direction, {})
        return super().settings(direction) | {
            name: task[name] for name in task.keys() - {"early_stopping"}
        }

    def prepare(self, text: str, direction: Direction) -> tuple[list[int], Sequence[str]]:
        if self.tags:
            # Tags are ordinary pieces, so one inside the text is broken up to keep it text.
            text = _TAG.sub(r"< 2\1>", text)
            prefix = f"<2{direction.target}> "
        else:
            prefix = self._prefix or self._tasks.get(direction, {}).get("prefix", "")
        return super().prepare(prefix + text, direction)
