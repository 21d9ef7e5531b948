"""Translate and chat on your own CPU."""

from dragoman.errors import (
    ContextOverflowError,
    DragomanError,
    GrammarError,
    InputError,
    ModelError,
    TemplateError,
    ToolLoopError,
    TranslationError,
)
from dragoman.usage import Usage

__all__ = [
    "ContextOverflowError",
    "DragomanError",
    "GrammarError",
    "InputError",
    "ModelError",
    "TemplateError",
    "ToolLoopError",
    "TranslationError",
    "Usage",
]
