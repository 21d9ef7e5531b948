"""SubRip and WebVTT. Only the text of cues is replaced, so numbers and times stay as they are."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from dragoman.errors import InputError
from dragoman.formats.cues import Cue, Line, seconds, translated_cues
from dragoman.formats.document import Document, Edit, Format, Joined, splice
from dragoman.formats.entries import newline_of
from dragoman.formats.readback import Writer, escaping
from dragoman.formats.wrapping import HIDDEN
from dragoman.text.languages import base_code
from dragoman.text.lines import lines_of
from dragoman.text.markup import Piece, Role, Tag, TagSpan, between, text_of, without_overlaps

_TIME = r"(?:(\d+):)?(\d+):(\d+)(?:[,.:](\d+))?"
_TIMING = re.compile(rf"\s*{_TIME}\s*-->\s*{_TIME}")
_BROKEN_TIMING = re.compile(
    r"\d+:\d[\d:,.]*[\s-]*>|.*-->\s*\d+:\d|[\d:]+:\d+[,.]\d{3}\W+[\d:]+:\d+[,.]\d{3}$"
)
_LONGEST_TIMES = 80  # In characters: the part of a timing line before its settings.
_WEBVTT_BLOCK = re.compile(r"(?:NOTE|STYLE|REGION)(?:\s|$)")
_WEBVTT_LANGUAGE = re.compile(r"[\r\n]Language[ \t]*[:=][ \t]*([\w-]+)", re.IGNORECASE)
_END_OF_HEADER = re.compile(r"\n[ \t]*\r?\n|\r\r|-->|\Z")
_TAG = re.compile(r"<(/?)([A-Za-z]+)(?![A-Za-z])[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}")
_SIGN_OF_STRUCTURE = re.compile("[<{:]")  # Each tag and each timing line has one.
_MARKED_PHRASE = re.compile(r"<lang[\w.]* ([\w-]+)>(?:(?!</?lang).)*</lang>")
_REFERENCE = re.compile(r"&#?\w{1,30};")
_ARROW = re.compile(r"(?<!-)--+>")


def read_srt(source: str, document: Document) -> Joined:
    return splice(source, translated_cues(document, _cues(document, webvtt=False), _TaggedMarkup()))


def read_webvtt(source: str, document: Document) -> Joined:
    if not source.lstrip().startswith("WEBVTT"):
        raise InputError("a WebVTT file must start with the line WEBVTT")
    cues = translated_cues(document, _cues(document, webvtt=True), _TaggedMarkup(webvtt=True))
    return splice(source, [*_declared_language(document), *cues])


SRT = Format(read_srt)
WEBVTT = Format(read_webvtt)


def _declared_language(document: Document) -> Iterator[Edit]:
    start = document.source.index("WEBVTT")
    header_end = next(_END_OF_HEADER.finditer(document.source, start)).start()
    declaration = _WEBVTT_LANGUAGE.search(document.source, start, header_end)
    if declaration and document.language:
        yield *declaration.span(1), document.language


def _cues(document: Document, webvtt: bool) -> list[Cue]:
    document.check_size(max(map(document.source.count, "\r\n")))
    raw_lines = lines_of(document.source)
    starts = accumulate(map(len, raw_lines), initial=0)
    cues: list[Cue] = []
    in_cue = False
    after_blank = True
    may_be_name = False  # Whether the last line would be the next cue's name, if a timing follows.
    for number, (start, raw) in enumerate(zip(starts, raw_lines, strict=False), 1):
        document.check_cancelled()
        text = raw.strip().lstrip("\ufeff")  # Files that were joined have byte order marks within.
        if timing := _TIMING.match(text):
            # Between blank lines, the only line of a WebVTT cue is its text.
            if may_be_name and not (webvtt and after_blank and len(cues[-1].lines) == 1):
                cues[-1].lines.pop()
            cues.append(Cue(seconds(timing.groups("0")[:4]), seconds(timing.groups("0")[4:])))
            in_cue = True
            may_be_name = False
        elif _BROKEN_TIMING.match(text[:_LONGEST_TIMES]):
            raise InputError(f"line {number} is not a valid timing line: {text[:60]!r}")
        elif webvtt and after_blank and _WEBVTT_BLOCK.match(text):
            in_cue = may_be_name = False
        elif text and in_cue:
            cues[-1].add(Line(number, start + raw.index(text), text, text.startswith("<v")))
            may_be_name = after_blank if webvtt else text.isdigit()
        elif text and not webvtt and not text.isdigit():
            raise InputError(f"line {number} comes before the first timing line: {text[:60]!r}")
        after_blank = not text
    return cues


@dataclass(frozen=True, slots=True)
class _TaggedMarkup:
    """Tags as in HTML. WebVTT has its character references too."""

    webvtt: bool = False

    def line_end(self, source: str) -> str:
        return newline_of(source)

    def visible(self, text: str) -> str:
        text = _TAG.sub(lambda tag: HIDDEN * len(tag[0]), text)
        return _REFERENCE.sub(_padded, text) if self.webvtt else text

    def read(self, text: str, document: Document) -> Iterator[Piece]:
        """A phrase that is marked as in another language is kept, as one word."""
        foreign = [
            TagSpan(*match.span(), Tag(Role.WORD, match[0]))
            for match in _MARKED_PHRASE.finditer(text)
            if document.source_language not in (None, base_code(match[1]))
        ]
        tags = [
            TagSpan(*each.span(), _tag(each, document.language)) for each in _TAG.finditer(text)
        ]
        for piece in between(text, without_overlaps([*foreign, *tags], len(text)), 0, len(text)):
            yield html.unescape(piece) if self.webvtt and isinstance(piece, str) else piece

    def write(self, pieces: Sequence[Piece]) -> str:
        write = escaping(partial(html.escape, quote=False)) if self.webvtt else text_of
        return _ARROW.sub("->", write(pieces))

    def keeps_structure(
        self, source: Sequence[Piece], translation: Sequence[Piece], write: Writer
    ) -> bool:
        """Whether a player would find the same tags, and no new timing line."""
        in_cues = (
            p for p in (*source, *translation) if not isinstance(p, Tag) or p.role is not Role.CUT
        )
        if not _SIGN_OF_STRUCTURE.search(text_of(in_cues)):
            return True
        return _structure(write(translation)) == _structure(write(source))


def _padded(reference: re.Match[str]) -> str:
    return html.unescape(reference[0]).ljust(len(reference[0]), HIDDEN)


def _tag(match: re.Match[str], language: str | None) -> Tag:
    name = (match[2] or "").lower()
    role = Role.CLOSE if match[1] else Role.OPEN if name else Role.POINT
    if name == "lang" and role is Role.OPEN and language:
        with_classes = match[0][:-1].split()[0]
        return Tag(role, f"{with_classes} {language}>", name)
    return Tag(role, match[0], name)


def _structure(text: str) -> tuple[list[str], list[str]]:
    lines = (line.strip()[:_LONGEST_TIMES] for line in lines_of(text))
    return sorted(tag[0] for tag in _TAG.finditer(text)), list(filter(_BROKEN_TIMING.match, lines))
