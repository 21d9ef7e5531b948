"""Finds a draft model, and checks that its tokens are those of the model that it guesses for."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from dragoman._hub import ModelFiles, locate
from dragoman.chat.checkpoint import Checkpoint, check_chat_model
from dragoman.errors import InputError, ModelError

if TYPE_CHECKING:
    from dragoman import _native
    from dragoman.chat.tokenizer import Tokenizer

_ADVICE = "Use a smaller model of the same family."


def draft_options(draft: object, model: Checkpoint) -> _native.LoadOptions:
    """The core's options for the caller's `draft`."""
    if draft is None:
        return {}
    if draft is False:
        return {"skip_draft_head": True}
    if not isinstance(draft, str | os.PathLike):
        raise InputError(f"draft is the id or path of a model, or False; not {draft!r}.")

    def check(files: ModelFiles) -> None:
        check_chat_model(files)
        _check_vocabulary(Checkpoint(files), model)

    files = locate(draft, check=check)  # `check` precedes a download.
    if files.translates:
        raise ModelError(f"The draft {files.name} is a translation model. {_ADVICE}")
    candidate = Checkpoint(files)
    if candidate.tokenizer and model.tokenizer:
        _check_vocabulary(candidate, model)
    else:
        _check_sizes(files, model.files)
    return {"draft": str(files.path)}


def _check_vocabulary(draft: Checkpoint, model: Checkpoint) -> None:
    if not (draft.tokenizer and model.tokenizer):
        return
    id = draft.tokenizer.first_other_token(model.tokenizer)
    if id is not None:
        raise ModelError(
            f"The draft {draft.files.name} has another vocabulary than {model.files.name}: token "
            f"{id} is {_spelled(draft.tokenizer, id)} in the draft, and "
            f"{_spelled(model.tokenizer, id)} in the model. {_ADVICE}"
        )


def _spelled(tokenizer: Tokenizer, id: int) -> str:
    return repr(tokenizer.vocabulary.token_bytes(id).decode(errors="backslashreplace"))


def _check_sizes(draft: ModelFiles, model: ModelFiles) -> None:
    """Without a tokenizer, nothing else tells two vocabularies apart."""
    own = draft.info["vocabulary_size"]
    wanted = model.info["vocabulary_size"]
    if own != wanted:
        raise ModelError(
            f"The draft {draft.name} has a vocabulary of {own} tokens, and {model.name} one of "
            f"{wanted}. {_ADVICE}"
        )
