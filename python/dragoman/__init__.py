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
from dragoman.reply import Delta, InvalidToolCall, Reply, ToolCall
from dragoman.templates import ChatTemplate, Prompt
from dragoman.usage import Usage

__all__ = [
    "ChatTemplate",
    "ContextOverflowError",
    "Delta",
    "DragomanError",
    "GrammarError",
    "InputError",
    "InvalidToolCall",
    "ModelError",
    "Prompt",
    "Reply",
    "TemplateError",
    "ToolCall",
    "ToolLoopError",
    "TranslationError",
    "Usage",
]
