"""Advanced SubStation Alpha. Only the text of `Dialogue` lines is replaced."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import regex

from dragoman.errors import InputError
from dragoman.formats.cues import Cue, Line, check_size, seconds, translated_cues
from dragoman.formats.document import Document, Format, Joined, splice
from dragoman.formats.readback import Writer
from dragoman.formats.wrapping import HIDDEN
from dragoman.text.lines import lines_of
from dragoman.text.markup import Piece, Role, Tag, TagSpan, between, text_of

_USUAL_FIELDS = "Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text"
_SECTION = regex.compile(r"\s*\[([A-Za-z][\w +]*)\]\s*")
_STATEMENT = regex.compile(r"\s*(format|dialogue)\s*:", regex.IGNORECASE)
_TIME = regex.compile(r"\s*(\d{1,9}):(\d{1,9}):(\d{1,9})(?:[.:](\d{1,9}))?\s*")
_OVERRIDES = r"\{[^{}]*\}"
_DRAWING = r"\{(?=[^{}]*?\\p0*[1-9])[^{}]*\}(?:(?!\{[^{}]*?\\p0+(?!\d)).)*+"
_ESCAPE = regex.compile(r"\\[Nnh]")
_LINE = regex.compile(rf"(?:{_DRAWING}|{_OVERRIDES}|(?!\\N).)+|\\N")
_TAG = regex.compile(
    rf"(?P<drawing>{_DRAWING})|{_OVERRIDES}|(?:\\[hn])+|(?P<stray>\\[A-Za-z\d]*|[{{}}])"
)
_UNSEEN = regex.compile(f"{_DRAWING}|{_OVERRIDES}")
_STYLE_ON = regex.compile(r"\{\\([ibus])1\}")
_SIGN = regex.compile(r"[{}\\]")
_KARAOKE = regex.compile(r"\\(?:k[fo]?|K)\d")
_MISTIMED = "The line has karaoke timing, which will not fit the syllables of its translation."


def read(source: str, document: Document) -> Joined:
    replacements = list(translated_cues(document, _cues(document), _AssMarkup()))
    for slot in document.slots:
        if _KARAOKE.search(text_of(slot.source)):
            slot.caution = _MISTIMED
    return splice(source, replacements)


ASS = Format(read)


def _cues(document: Document) -> list[Cue]:
    document.check_size(max(map(document.source.count, "\r\n")))
    raw_lines = lines_of(document.source)
    starts = accumulate(map(len, raw_lines), initial=0)
    names = _field_names(_USUAL_FIELDS)
    sections = [""]
    cues = []
    for number, (start, raw) in enumerate(zip(starts, raw_lines, strict=False), 1):
        document.check_cancelled()
        if section := _SECTION.fullmatch(raw):
            sections.append(section[1].strip().lower())
        elif not (statement := _STATEMENT.match(raw)):
            continue
        elif statement[1].lower() == "dialogue":
            line = Line(number, start + statement.end(), raw[statement.end() :].rstrip("\r\n"))
            cues.append(_cue(line, names))
        elif sections[-1] == "events":
            names = _field_names(raw[statement.end() :])
    if not cues and "events" not in sections:
        raise InputError("an ASS file must have an [Events] section")
    return cues


def _field_names(listed: str) -> list[str]:
    return [name.strip().lower() for name in listed.split(",")]


def _cue(event: Line, names: list[str]) -> Cue:
    fields = dict(zip(names, event.raw.split(",", len(names) - 1), strict=False))
    times = [_TIME.fullmatch(fields.get(name, "")) for name in ("start", "end")]
    if names[-1] != "text" or "text" not in fields or not (times[0] and times[1]):
        raise InputError(
            f"line {event.number} does not have the fields of the Format line, with two times"
            " and the text last"
        )
    text = fields["text"]
    check_size(event.number, 1, len(text))
    cue = Cue(seconds(times[0].groups("0")), seconds(times[1].groups("0")))
    # An override that places or animates a line holds for that event alone.
    is_plain = all(
        tag.role in (Role.OPEN, Role.CLOSE) for _, _, tag in _tags(text) if "{" in str(tag)
    )
    voice = [fields.get(name) for name in ("layer", "style", "name", "effect")]
    cue.voice = voice if is_plain else object()
    for match in _LINE.finditer(text):
        if (words := match[0].strip(" \t")) not in ("", r"\N"):
            offset = event.end - len(text) + match.start() + match[0].index(words)
            stands_apart = words.startswith("{") and not _STYLE_ON.match(words)
            cue.add(Line(event.number, offset, words, stands_apart))
    return cue


def _tags(text: str) -> list[TagSpan]:
    matches = list(_TAG.finditer(text))
    roles = [Role.WORD if match["stray"] else Role.POINT for match in matches]
    for index, (match, following) in enumerate(pairwise(matches)):
        style = _STYLE_ON.fullmatch(match[0])
        if style and following[0] in (rf"{{\{style[1]}0}}", rf"{{\{style[1]}}}", r"{\r}"):
            roles[index : index + 2] = Role.OPEN, Role.CLOSE
    return [
        TagSpan(*match.span(), Tag(Role.BREAK if match["drawing"] else role, match[0], "style"))
        for match, role in zip(matches, roles, strict=True)
    ]


class _AssMarkup:
    def visible(self, text: str) -> str:
        text = _UNSEEN.sub(lambda tag: HIDDEN * len(tag[0]), text)
        return _ESCAPE.sub(f"\xa0{HIDDEN}", text)

    def line_end(self, source: str) -> str:
        return r"\N"

    def read(self, text: str, document: Document) -> Iterator[Piece]:
        return between(text, _tags(text), 0, len(text))

    def write(self, pieces: Sequence[Piece]) -> str:
        return text_of(pieces)

    def keeps_structure(
        self, source: Sequence[Piece], translation: Sequence[Piece], write: Writer
    ) -> bool:
        """The format has no escapes, and an override holds for all that follows it."""
        text = "".join(piece for piece in translation if isinstance(piece, str))
        overrides = [
            [each for each in pieces if isinstance(each, Tag) and each.role is Role.POINT]
            for pieces in (source, translation)
        ]
        is_glued = _ESCAPE.findall(text_of(translation)) != _ESCAPE.findall(text_of(source))
        return not (_SIGN.search(text) or is_glued) and overrides[0] == overrides[1]
