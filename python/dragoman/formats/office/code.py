"""Telling code from prose in an office file, by its style, its font or its syntax."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from functools import lru_cache

import regex

_FONT_FEATURES = ("font", "font-family", "font-name", "latin", "rFont")
_MONOSPACED_FONT = regex.compile(
    r"Courier|Consolas|Menlo|Monaco|Lucida Console|Inconsolata|Cascadia| Code\b|Mono(?![a-z])"
)
# The styles of Word, LibreOffice and Pandoc, and what authors call their own.
_CODE_STYLE = regex.compile(
    r"(?:html|inline|source)?(?:code|preformatted|verbatim)(?:block|char|sample|snippet|text)*"
    r"|macrotext|programlisting|sourcetext|teletype"
)
_SIGNS_OF_CODE = regex.compile(
    r"""[={}\\|] | [a-z]_[a-z] | [a-z]\((?!\w{0,2}s\)) | \);$ | </?\w+> | \s--?[a-z]
      | ^\s*(?:[$#]\s|//|>>>)""",
    regex.VERBOSE,
)
# Lines that are code in any font. Prose has "Author(s);", "n = sample size;" and "SELECT ONE".
_STATEMENT = regex.compile(
    r"""\s*+(?:
        (?:[a-z]++\ ){0,4}(?:(?&name)\ )?(?&name)\(.*\)\s*+\{
      | (?:\}\s*+)?(?:else\ )?(?:if|for|foreach|while|switch|catch)\ ?\(.*\)\s*+\{
      | (?:\}\s*+)?(?:else|try|do|finally)\s*+\{
      | (?&name)\((?!\w{0,2}s\)|\w++\ \w).*\);
      | (?:[\w<>\[\]]++\ ){0,3}(?&name)\ ?[-+*/]?=\ ?(?:new\ )?(?=\w++[.(\[][\w()"“])
        (?&name)(?:[(\[].*[)\]])?;
      | SELECT\ ++(?:DISTINCT\ )?(?:\*|[A-Za-z]++_\w++|\w++(?:,\ ?\w++)++(?=\s++FROM\b)).*
      | INSERT\ INTO\ [\w./]++\s*+(?:\(\w++,|VALUES\b).*
      | (?:CREATE|ALTER|DROP)\ TABLE\ [\w./]++\s*+(?:(?:[(;]|ADD\b|DROP\b).*)?
      | (?:UPDATE\ [\w./]++\ SET|DELETE\ FROM\ [\w./]++\ WHERE)\ .*[=<>].*+
    )\s*+
    (?(DEFINE)(?P<name>[A-Za-z_]\w*+(?:\.[A-Za-z_]\w*+)*+))""",
    regex.VERBOSE,
)
_LONGEST_STATEMENT = 300
_SQL_CLAUSE = regex.compile(r"\s*+(?:FROM|WHERE|(?:ORDER|GROUP) BY|HAVING|JOIN|VALUES)\b")
_SQL_LINE = regex.compile(rf"\s*+(?:SELECT|INSERT|UPDATE|DELETE)\b|{_SQL_CLAUSE.pattern}")
_RUNNING_TEXT = regex.compile(r"(?<!\S)(?:\p{Ll}+,? ){4}\p{Ll}|\p{Lo}{2}")


class Look(IntEnum):
    """How strongly formatting says that its text is code."""

    PLAIN = 0
    MONOSPACED = 1
    CODE = 2


@lru_cache(maxsize=1024)
def look_of(features: frozenset[tuple[str, str]]) -> Look:
    """`features` are those of a run's or a paragraph's style."""
    for name, value in features:
        if name == "span" and _CODE_STYLE.fullmatch(regex.sub("[^a-z]", "", value.lower())):
            return Look.CODE
    fonts = (value for name, value in features if name in _FONT_FEATURES)
    return Look.MONOSPACED if any(map(_MONOSPACED_FONT.search, fonts)) else Look.PLAIN


def is_inline_code(text: str, look: Look) -> bool:
    """Whether a run within a sentence of another look is code."""
    if look is Look.MONOSPACED:
        return " " not in text or _SIGNS_OF_CODE.search(text) is not None
    return look is Look.CODE and not _is_prose(text)


class Listings:
    """Finds the paragraphs that are code. It must see those of a part in their order."""

    def __init__(self) -> None:
        self._follows_code = False
        self._follows_query = False
        self._is_typewritten = True  # Then the font says nothing.

    def holds(self, text: str, paragraph: Look, runs: Iterable[Look]) -> bool:
        look = max(paragraph, min(runs, default=Look.PLAIN))
        if look is Look.PLAIN:
            self._is_typewritten = False
        if look is Look.MONOSPACED and not self._is_typewritten:
            goes_on = self._follows_code and not text[:1].isupper() and not _is_prose(text)
            is_code = goes_on or _SIGNS_OF_CODE.search(text) is not None
        else:
            is_code = look is Look.CODE and not _is_prose(text)
        is_code = is_code or self._is_statement(text)
        self._follows_code = is_code
        self._follows_query = is_code and _SQL_LINE.match(text) is not None
        return is_code

    def _is_statement(self, text: str) -> bool:
        if self._follows_query and _SQL_CLAUSE.match(text) and not _is_prose(text):
            return True
        return len(text) <= _LONGEST_STATEMENT and _STATEMENT.fullmatch(text) is not None


def _is_prose(text: str) -> bool:
    return bool(_RUNNING_TEXT.search(text)) and not _SIGNS_OF_CODE.search(text)
