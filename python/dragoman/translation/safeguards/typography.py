"""Putting back what was respelt on the way to the model, and then copied by it."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable

import regex

from dragoman.text.punctuation import quotation_marks
from dragoman.text.words import UNSPACED
from dragoman.translation.safeguards.writing import Languages

FIXED_SPACES = "\u00a0\u2007\u2009\u202f"

_WITH_ORDINAL_INDICATORS = ("es", "gl", "it", "pt")
_FLAT_ORDINAL = re.compile(r"(\d(?<!\w\d)\d{0,3})([oa])\b")  # A leading \b would be slow.
_INDICATORS = {"o": "º", "a": "ª"}
_QUOTATION = re.compile(r"([“„«”「])[^“„«”»「」]*([”“»」])")
_LONE_QUOTES = re.compile("[“”]")
_TYPOGRAPHIC = re.compile("[‐-‟«»「」−]")
_WIDE = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # To ASCII.
_OPENING_PLACE = r"(?<![^\s(\[—–])"
_DASH = re.compile(r" ?[—–―] ?(?<!\d–)")
# A word with its inner punctuation, or a symbol. Wide forms belong to the source's script alone.
_SPACED = rf"[\w\u00ad--[{UNSPACED}\uff00-\uffef]]"
_TOKEN = regex.compile(rf"−?{_SPACED}+(?:[‐‑‒–]{_SPACED}+)*|\p{{S}}", regex.VERSION1)


def restore(source: str, output: str, respell: Callable[[str], str], languages: Languages) -> str:
    """`source` is the text as it was written, and `respell` gives what the model read for it."""
    if languages.target in _WITH_ORDINAL_INDICATORS:
        output = _raise_ordinals(source, output)
    if source.isascii():
        return output
    if "…" in source and "..." not in source:
        output = output.replace("...", "…")
    output = _restore_words(source, output, respell)
    output = _restore_quotes(source, output, languages)
    output = _restore_dashes(source, output)
    return _restore_spaces(source, output)


def may_change(source: str, respell: Callable[[str], str]) -> bool:
    """Whether `restore` may have anything to put back for a source."""
    if source.isascii():
        return False
    read = unicodedata.normalize("NFKC", respell(source))
    return read.translate(_WIDE) != source.translate(_WIDE) or bool(_TYPOGRAPHIC.search(source))


def _raise_ordinals(source: str, output: str) -> str:
    """Tokenizers fold º and ª into letters, so models have learnt to write "2o" and "3a"."""

    def raised(ordinal: re.Match[str]) -> str:
        is_copied = re.search(rf"\b{ordinal[1]} ?{ordinal[2]}\b", source, re.IGNORECASE)
        return ordinal[0] if is_copied else ordinal[1] + _INDICATORS[ordinal[2]]

    return _FLAT_ORDINAL.sub(raised, output)


def _restore_words(source: str, output: str, respell: Callable[[str], str]) -> str:
    for token in _TOKEN.finditer(source):
        written = token[0]
        if written.isascii() or output.count(written) >= source.count(written):
            continue
        plain = unicodedata.normalize("NFKC", respell(written))  # As tokenizers do.
        plain = re.sub("[‐‑‒–−]", "-", plain).strip()
        if plain == written or plain not in output:
            continue
        copies = list(re.finditer(rf"(?<![^\W\d]){re.escape(plain)}(?!\w(?<!\d))", output))
        if len(written) == 1:  # "№" reads as "No", which is also a word.
            copies = _beside_same_number(copies, source, token.span())
        if copies:
            output = output[: copies[0].start()] + written + output[copies[0].end() :]
    return output


def _beside_same_number(
    copies: list[re.Match[str]], source: str, symbol: tuple[int, int]
) -> list[re.Match[str]]:
    """The copies that have a digit where the source's symbol has one."""

    def digits_around(text: str, start: int, end: int) -> tuple[bool, bool]:
        return text[:start].rstrip()[-1:].isdigit(), text[end:].lstrip(". ")[:1].isdigit()

    wanted = digits_around(source, *symbol)
    return [copy for copy in copies if digits_around(copy.string, *copy.span()) == wanted]


def _restore_quotes(source: str, output: str, languages: Languages) -> str:
    if '"' in output and '"' not in source:
        output = _curl(source, output, languages)
    if "'" in output and "'" not in source and ("’" in source or "‘" in source):
        output = re.sub(rf"{_OPENING_PLACE}'(?=\w)", "‘", output).replace("'", "’")
    return output


def _curl(source: str, output: str, languages: Languages) -> str:
    """Replaces straight quotation marks: by the target's, if the source has its language's own."""
    if quotation := _QUOTATION.search(source):
        marks = quotation[1] + quotation[2]
    elif _LONE_QUOTES.search(source):  # A quotation that runs over several sentences.
        marks = "“”"
    else:
        return output
    if marks == quotation_marks(languages.source):
        marks = quotation_marks(languages.target)
    opening, closing = marks[0], marks[1]
    if languages.target == "fr" and marks == "«»":
        opening, closing = "«\u00a0", "\u00a0»"
    if output.count('"') % 2 == 0 and quotation:
        return re.sub(r'" ?([^"]*?) ?"', rf"{opening}\1{closing}", output)
    return re.sub(rf'{_OPENING_PLACE}"(?=\S)', opening, output).replace('"', closing)


def _restore_dashes(source: str, output: str) -> str:
    if " - " not in output or " - " in source:
        return output
    dash = _DASH.search(source)
    return output.replace(" - ", dash[0]) if dash and "——" not in source else output


def _restore_spaces(source: str, output: str) -> str:
    """A space that does not break goes between the same words, or else by the same number."""
    for space in re.finditer(f"[{FIXED_SPACES}]", source):
        left = re.search(r"(?:\w+|\S)$", source[: space.start()][-40:])
        right = re.match(r"\w+|\S", source[space.end() :])
        if not (left and right):
            continue
        after_left = rf"(?<!\w){re.escape(left[0])}" if left[0].isalnum() else re.escape(left[0])
        before_right = rf"(?={re.escape(right[0])}(?!\w))"
        places = [f"({after_left}) {before_right}"]
        if left[0][-1].isdigit() and right[0].isalpha():
            places.append(rf"({after_left}) (?=\w)")
        if right[0][-1].isdigit() and not left[0].isdigit():
            places.append(f"() {before_right}")
        for place in places:
            output, count = re.subn(place, rf"\1{space[0]}", output, count=1)
            if count:
                break
    return output
