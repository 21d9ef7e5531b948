"""The target language's quotation marks and apostrophes, where a chat model wrote English ones.

Each rule reads no further than the next letter, so a stream can apply them to a text's start.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from dragoman.text.languages import parse
from dragoman.text.punctuation import quotation_marks
from dragoman.translation.safeguards.inline import SPELLING
from dragoman.translation.safeguards.masking import Masked

# Straight marks are usual in the first three, and Japanese has no spaces to tell which one opens.
_LEFT_STRAIGHT = ("ar", "fa", "he", "ja")
_WITH_SWISS_MARKS = (("de", "CH"), ("de", "LI"))
_WITH_COMMA_OUTSIDE = ("de", "fr", "ro")
_WITH_ELISION = ("ca", "fr", "it")

_TAGS = f"(?:{SPELLING.pattern})*"
_APOSTROPHE = re.compile(rf"(?<=[^\W\d_])'(?={_TAGS}[\"«“]?{_TAGS}[\w{{])")
_QUOTE = re.compile(r'( ?)"( ?)')
# As in `a="b"`, `f("a")`, `{"a": 1}`, `""` and `a 5" disk`.
_NO_QUOTATION = re.compile(r'''[=\\{\["]"|\w\("|"\s?[:=]\s?["\d\[{]|\w"\w|^[^"]*\d"''')
_BEFORE_OPENING = " \u00a0([—–'’"
_AFTER_CLOSING = " \u00a0.,;:!?…)]—–"


class Typesetter:
    """Leaves alone the languages that quote as English does."""

    def __init__(self, target_tag: str | None) -> None:
        target = parse(target_tag or "")
        self._language = target.base if target else ""
        marks = quotation_marks(self._language)
        if target and (target.base, target.region) in _WITH_SWISS_MARKS:
            marks = "«»"
        self._has_own_marks = (
            marks != quotation_marks("en") and self._language not in _LEFT_STRAIGHT
        )
        space = "\u00a0" if self._language == "fr" else ""
        self._opening = marks[0] + space
        self._closing = space + marks[1]

    def typeset(self, masked: Masked, output: str) -> str:
        """Terms, names and code that stand for themselves keep their own marks."""
        if not self._has_own_marks:
            return output
        fixed = [each.text for each in masked.stand_ins]
        if self._language in _WITH_ELISION:
            output = _curl_apostrophes(output, fixed)
        if _NO_QUOTATION.search(masked.text) or any('"' in each for each in fixed):
            return output
        output = self._quote(output)
        if self._language in _WITH_COMMA_OUTSIDE:
            output = re.sub(f",{self._closing}(?!,)", f"{self._closing},", output)
        return output

    def _quote(self, output: str) -> str:
        text, position = "", 0
        for quote in _QUOTE.finditer(output):
            text += output[position : quote.start()]
            position = quote.end()
            if self._opens(text + quote[1], quote[2] + output[position:]):
                text += quote[1] + self._opening
            else:
                text += self._closing + quote[2]
        return text + output[position:]

    def _opens(self, before: str, after: str) -> bool:
        """Whether a mark opens. A quotation may have begun or may end in another paragraph."""
        before, after = SPELLING.sub("", before), SPELLING.sub("", after)
        if not (before and after):
            return not before
        may_open, may_close = before[-1] in _BEFORE_OPENING, after[0] in _AFTER_CLOSING
        if may_open != may_close:
            return may_open
        marks = [each for each in before if each in (self._opening[0], self._closing[-1])]
        return len(marks) % 2 == 0


def _curl_apostrophes(output: str, fixed: Sequence[str]) -> str:
    kept = [
        range(*copy.span())
        for text in fixed
        if "'" in text
        for copy in re.finditer(re.escape(text), output)
    ]

    def curled(apostrophe: re.Match[str]) -> str:
        return "'" if any(apostrophe.start() in span for span in kept) else "’"

    return _APOSTROPHE.sub(curled, output)
