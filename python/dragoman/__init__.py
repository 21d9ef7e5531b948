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
from dragoman.translation.conversion import convert
from dragoman.translation.results import (
    Alternative,
    Score,
    Segment,
    Translation,
    TranslationWarning,
    WarningKind,
)
from dragoman.translation.translator import Translator
from dragoman.usage import Usage

__all__ = [
    "Alternative",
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
    "Score",
    "Segment",
    "TemplateError",
    "ToolCall",
    "ToolLoopError",
    "Translation",
    "TranslationError",
    "TranslationWarning",
    "Translator",
    "Usage",
    "WarningKind",
    "convert",
]
