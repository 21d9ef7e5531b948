"""Every error that Dragoman raises on purpose."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dragoman.translation.results import Translation


class DragomanError(Exception):
    """The base of all the errors below."""


class ModelError(DragomanError):
    """A model is missing, damaged, unsupported or closed."""


class InputError(DragomanError, ValueError):
    """A text, message, language or option cannot be used."""


class ContextOverflowError(InputError):
    """The input has more tokens than the model can hold."""


class TemplateError(DragomanError):
    """A chat template is malformed, or refuses the conversation."""


class GrammarError(InputError):
    """A schema, regular expression or grammar cannot be enforced."""


class ToolLoopError(DragomanError):
    """The model still calls tools after the allowed number of rounds."""


class TranslationError(DragomanError):
    """A translation has warnings in strict mode; `result` holds it."""

    def __init__(self, message: str, result: Translation) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[type[TranslationError], tuple[str, Translation]]:
        return type(self), (str(self), self.result)
