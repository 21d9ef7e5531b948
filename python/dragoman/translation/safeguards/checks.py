"""Signs that a model's output is not a translation of its input."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

import regex

from dragoman.text.words import UNSPACED, WORD

SYMBOLS = r"*|\\^=+<>{}←→↔⇒"
"""Those that a program may read, or that no words can replace. For a character class."""

_WORD_ENDING = re.compile(r"\w\(\w{1,3}\)")
_GLOSS = re.compile(r"\([^()]{6,}\)")  # Too long to be a word's ending.
_LONGEST_PHRASE = 12
_SHORT = 12  # Words. A longer sentence may rightly gain or lose a parenthesis.
_SHORTEST_COPIED_RUN = 4  # Words.
_STRUCTURE = re.compile(rf"[{SYMBOLS}()\[\]（）［］【】＊｜＝＋＜＞]")
_WIDE_BRACKETS = str.maketrans("【】", "[]")
_QUOTED = re.compile(r'"[^"]*"|“[^”]*”|«[^»]*»|\([^()]*\)')
_UNSPACED_LETTER = regex.compile(f"[{UNSPACED}]")
_PLAIN_WORD = re.compile(r"(?<![^\s(\"“])[^\W\d_]+(?![^\s,.:;!?…)\"”])(?![.:]\w)")


def loops(source: str, output: str, tokens: Sequence[int]) -> bool:
    """Whether the output repeats a phrase in a row more often than the source does."""
    # Any loop but a very short one repeats several pairs of tokens, which few sentences do.
    if len(tokens) > 12 and len(set(pairwise(tokens))) > len(tokens) - 3:
        return False
    words = _words(output)
    count, length = _longest_run(words)
    if count < 2:
        return False
    said = _words(source)
    # A short input often comes back doubled, with nothing else.
    suspect = count >= 3 or (count == 2 and count * length == len(words) > len(said))
    return suspect and count > _longest_run(said)[0]


def _words(text: str) -> list[str]:
    units = WORD.findall(text.casefold())
    return [unit for unit in units if unit[0].isalpha()] or units


def _longest_run(words: list[str]) -> tuple[int, int]:
    """The most times that a phrase comes in a row, and its length."""
    best = 1, 1
    if len(set(words)) == len(words):
        return best
    for length in range(1, min(len(words) // 2, _LONGEST_PHRASE) + 1):
        same = 0
        for word, later in zip(words, words[length:], strict=False):
            same = same + 1 if word == later else 0
            if same >= length * best[0]:
                best = same // length + 1, length
    return best


def plain_words(text: str) -> list[str]:
    """The words that are no part of an identifier, such as `gpt-4o` or `a.b`."""
    return _PLAIN_WORD.findall(text)


def is_one_word(text: str) -> bool:
    return " " not in text and len(_UNSPACED_LETTER.findall(text)) <= 4


def is_copy(source: str, output: str) -> bool:
    """Whether the output has the source's words and no others."""
    if abs(len(source) - len(output)) > 3 or source[:8].casefold() != output[:8].casefold():
        return False
    is_compound = output.count("-") > source.count("-")  # As German makes of borrowed words.
    return not is_compound and _words(source) == _words(output)


def is_prose(text: str) -> bool:
    """Whether a text needs translating. Names, titles and single words often do not."""
    words = plain_words(text)
    small = [word for word in words if word == word.lower()]
    if len(words) == 1:
        return len(small) == 1 and len(_UNSPACED_LETTER.findall(text)) > 4
    return sum(map(len, small)) > 3 and 2 * len(small) >= len(words) - 1


def copied_run(source: str, output: str) -> str:
    """A large part of the source's prose that the output has word for word, if there is one."""
    source_words = source.split()
    least = max(_SHORTEST_COPIED_RUN, len(source_words) // 3)
    shared = set(source_words).intersection(output.split())
    if len(shared) < least - 1 or sum(word == word.lower() for word in shared) < least - 2:
        return ""  # A run's first and last words may have other punctuation.
    # Titles and sayings in quotation marks or brackets are often left as they are.
    neighbours = set(pairwise(plain_words(_QUOTED.sub(" ", source))))
    for is_copied, pairs in groupby(pairwise(plain_words(output)), neighbours.__contains__):
        firsts, seconds = zip(*pairs, strict=True)
        run = [firsts[0], *seconds]
        if is_copied and sum(word == word.lower() for word in set(run)) >= least:
            return " ".join(run)
    return ""


def is_too_short(source_tokens: int, output_tokens: int) -> bool:
    """Whether much of a sentence must be missing."""
    return source_tokens >= 12 and output_tokens < source_tokens / 2 - 1


def is_too_long(source: str, output: str) -> bool:
    """Whether the output must hold something that the source does not."""
    if len(output) <= 2.5 * len(source):
        return False
    # An unspaced script has no fewer characters than words, and seldom four times as many.
    most_said = len(source.split()) + len(_UNSPACED_LETTER.findall(source))
    least_written = len(output.split()) + len(_UNSPACED_LETTER.findall(output)) // 4
    return least_written > 2 * most_said + 1


def changed_punctuation(source: str, output: str) -> tuple[list[str], list[str]]:
    """The brackets and symbols that the output lacks, and those that it adds."""
    if not (_STRUCTURE.search(source) or _STRUCTURE.search(output)):
        return [], []
    wanted, written = _structure(source), _structure(output)
    lost, gained = wanted - written, written - wanted
    if has_only_endings(source) and _GLOSS.search(output):
        gained.update("()")
    if len(source.split()) + len(_UNSPACED_LETTER.findall(source)) // 2 > _SHORT:
        for counts in (lost, gained):
            if counts["("] == counts[")"]:
                del counts["("], counts[")"]
    return list(lost), list(gained)


def has_only_endings(text: str) -> bool:
    """Whether a text has parentheses, and all of them are as in "file(s)"."""
    return 0 < len(_WORD_ENDING.findall(text)) == text.count("(")


def _structure(text: str) -> Counter[str]:
    found = "".join(_STRUCTURE.findall(text))
    counts = Counter(unicodedata.normalize("NFKC", found).translate(_WIDE_BRACKETS))
    counts["()"] = text.count("()")
    return counts
