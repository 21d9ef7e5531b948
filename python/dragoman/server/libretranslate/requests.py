"""LibreTranslate's requests, with the options of `Translator` that the server adds to them."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import from_json

from dragoman.server.bodies import MAX_ITEMS
from dragoman.server.errors import HttpError
from dragoman.server.fields import CacheSalt, Fields, Json, Refusal
from dragoman.translation.task import TranslateOptions

_LONGEST_BRIEFING = 4000  # Characters, which every paragraph's prompt holds.
_SERVED_OPTIONS = {"glossary", "keep", "join_lines", "digits", "strict", "beam_size"}
_SERVED_OPTIONS |= {"columns", "line_width", "context", "instructions"}
_SET_BY_ROUTES = {"source", "target", "format", "cache_salt"}
_REFUSED_OPTIONS = {
    *(TranslateOptions.__optional_keys__ - _SERVED_OPTIONS - _SET_BY_ROUTES),
    *("memory", "update"),
    # DeepL's and Google's
    *("formality", "glossary_id", "ignore_tags", "source_lang", "tag_handling", "model"),
}


def _texts(q: object) -> object:
    if not all(isinstance(text, str) for text in (q if isinstance(q, list) else [q])):
        raise HttpError(400, "q must be a string or a list of strings.")
    if isinstance(q, list) and len(q) > MAX_ITEMS:
        raise HttpError(400, f"q has {len(q):,} texts, over the limit of {MAX_ITEMS:,}.")
    return q


def _glossary(given: object) -> object:
    """A form holds it as JSON text."""
    return from_json(given) if isinstance(given, str) else given


def _terms(given: object) -> object:
    """A form holds one term, repeats the field, or has a list as JSON text."""
    if not isinstance(given, str):
        return given
    return from_json(given) if given.startswith('["') else [given]


class TranslationFields(Fields):
    """What texts and files share."""

    refusals: ClassVar[Mapping[str, Refusal]] = dict.fromkeys(_REFUSED_OPTIONS, Refusal())

    source: str = Field("auto", max_length=64)
    target: str = Field(max_length=64)
    glossary: Annotated[dict[str, str | None], BeforeValidator(_glossary)] = Field(
        {}, max_length=MAX_ITEMS
    )
    keep: Annotated[list[str], BeforeValidator(_terms)] = Field([], max_length=MAX_ITEMS)
    columns: Annotated[list[str | int], BeforeValidator(_terms)] = Field([], max_length=MAX_ITEMS)
    line_width: int | None = Field(None, ge=1)
    context: str | None = Field(None, max_length=_LONGEST_BRIEFING)
    instructions: str | None = Field(None, max_length=_LONGEST_BRIEFING)
    cache_salt: CacheSalt = ""
    join_lines: bool = False
    digits: Literal["latin", "native"] | None = None
    strict: bool = False
    beam_size: int | None = Field(None, ge=1, le=16)

    def options(self) -> Json:
        return self.model_dump(include=_SERVED_OPTIONS, exclude_unset=True)


class TextFields(TranslationFields):
    q: Annotated[str | list[str], BeforeValidator(_texts)]
    format: str = "text"
    alternatives: int = Field(0, le=10)


class FileFields(TranslationFields):
    file: tuple[str, bytes] = Field(strict=True)
    format: str | None = None
    encoding: str | None = None
    stream: bool = False


class DetectFields(Fields):
    q: str
