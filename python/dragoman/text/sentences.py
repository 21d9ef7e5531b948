"""Cutting text into sentences, and joining their translations."""

import re
import unicodedata
from typing import TypeAlias

import regex
from sentencex import segment

from dragoman.text.punctuation import FINAL_MARKS
from dragoman.text.words import UNSPACED

Span: TypeAlias = tuple[int, int]

_LINE = re.compile(r"[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")
_CLOSERS = re.compile(r"(?<=\S)[*_~)\]:]+(?!\S)")  # The splitter leaves these behind a full stop.
_WIDE_STOPS = ("。", "！", "？")
_STOPS = tuple(FINAL_MARKS)
_UNSPACED_LETTER = regex.compile(f"[{UNSPACED}]")
_WORD_BEFORE_ANOTHER = re.compile(r"\w+(?=[ ,'’]+\S)")

# Articles, pronouns, conjunctions and prepositions, less those that often start a name.
_OPENERS = {
    language: frozenset(words.split())
    for language, words in {
        "en": "A After All An Any As At Because Before By Each Every For From Here How If In It Its"
        " Many Most Once Our Since Some That The Their There These They This Those To Use We What"
        " When Where While With You Your",
        "de": "Das Der Die Diese Dieser Dieses Ein Eine Es Falls Für Hier Im In Mit Um Wenn Wir",
        "es": "Cada Con Cuando En Esta Estas Este Esto Estos Para Por Se Si Un Una",
        "fr": "Avec Ce Ces Cette Chaque Dans Il Les Lorsque Nous Pour Quand Si Un Une Vous",
        "it": "Con Gli Il In Ogni Per Quando Questa Questo Se Un Una",
        "nl": "Als Deze Dit Een Er Het In Je Met Om Voor Wanneer We",
        "pt": "A As Cada Com Em Esta Este Isso O Os Para Quando Se Um Uma Você",
    }.items()
}

# Where a sentence may be cut, best first. A cut falls at the end of a match.
_BREAKS = [
    re.compile(pattern)
    for pattern in [
        r"[.!?…।۔؟][\"'”’»)]*\s|[。！？]",
        r"[;:]\s|\s[-–—]\s|[；：]",
        r"[,،]\s|[，、]",
        r"\s",
        r"[!-/:-@]",
    ]
]


def split_sentences(text: str, language: str | None) -> list[Span]:
    """Spans that cover all but the whitespace around sentences. A line break always ends one."""
    spans = []
    for line in _LINE.finditer(text):
        start = position = line.start()
        # Only the splitter's boundaries are used, so that it cannot lose any text.
        for sentence in segment(language or "en", line[0])[:-1]:
            if (found := text.find(sentence, position, line.end())) >= 0:
                position = found + len(sentence)
                closers = _CLOSERS.match(text, position, line.end())
                end = max(start, closers.end() if closers else position)
                spans.append(_trim(text, start, end))
                start = end
        spans.append(_trim(text, start, line.end()))
    return [(start, end) for start, end in spans if start < end]


def opens_sentence(text: str, start: int, language: str | None) -> bool:
    """Whether a word stands at `start` that has a capital only because a sentence starts there."""
    word = _WORD_BEFORE_ANOTHER.match(text, start)
    return word is not None and word[0] in _OPENERS.get(language or "en", ())


def cut(text: str, start: int, end: int) -> tuple[Span, Span]:
    """Divides a trimmed span of two or more characters at the best break in its middle half."""
    middle, margin = (start + end) // 2, (end - start) // 4
    for pattern in _BREAKS:
        if places := [
            match.end() for match in pattern.finditer(text, start + margin, end - margin - 1)
        ]:
            place = min(places, key=lambda place: abs(place - middle))
            break
    else:
        # Keeps a letter together with its marks.
        bases = (
            at for at in range(middle, end - margin) if unicodedata.category(text[at])[0] != "M"
        )
        place = next(bases, middle)
    return _trim(text, start, place), _trim(text, place, end)


def joint(source: str, translation: str, gap: str) -> str:
    """What follows a sentence's translation, where `gap` followed its source.

    Chinese and Japanese put no space between sentences; other languages need one.
    """
    if gap == " " and translation.endswith(_WIDE_STOPS):
        return ""
    if gap or not translation or unicodedata.east_asian_width(translation[-1]) in "WF":
        return gap
    return " " if _UNSPACED_LETTER.search(source) or source.endswith(_STOPS) else ""


def _trim(text: str, start: int, end: int) -> Span:
    rest = text[start:end].lstrip()
    start = end - len(rest)
    return start, start + len(rest.rstrip())
