"""The text processing that IndicTrans2 was trained with, and its reverse.

The models read and write tokenized text, with every Brahmic script shifted to Devanagari and with
addresses and compound numbers replaced by `<ID1>`, `<ID2>` and so on.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import regex

from dragoman.errors import ModelError

_TAGS_BY_SCRIPT_CODE = {
    "as": "asm_Beng",
    "bn": "ben_Beng mni_Beng",
    "en": "eng_Latn kha_Latn lus_Latn",
    "gu": "guj_Gujr",
    "hi": "hin_Deva awa_Deva bho_Deva brx_Deva doi_Deva gon_Deva hne_Deva kas_Deva mag_Deva"
    " mai_Deva san_Deva snd_Deva unr_Deva mni_Mtei",
    "kK": "gom_Deva",
    "kn": "kan_Knda",
    "ml": "mal_Mlym",
    "mr": "mar_Deva",
    "ne": "npi_Deva",
    "or": "ory_Orya sat_Olck",
    "pa": "pan_Guru",
    "ta": "tam_Taml",
    "te": "tel_Telu",
    "ur": "urd_Arab kas_Arab snd_Arab",
}
LANGUAGES = {tag: code for code, tags in _TAGS_BY_SCRIPT_CODE.items() for tag in tags.split()}
"""Each language tag, with the code by which the Indic NLP Library knows its script."""

_OWN_SCRIPTS = ("Arab", "Latn", "Mtei", "Olck")  # These are not shifted to Devanagari.

_PLAIN_PUNCTUATION = str.maketrans("`´‘‚’„“”«»–—", "'''''" + '"""""' + "--", "\r")
_SPACING = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in [
        (r"(?<=\()\s+|(?<!\s)\s+(?=\))", ""),
        (r"\s([:;])\s?", r"\1"),
        (r"\xa0(?=[%?!])", ""),
        (r"(?<=nº|,)\xa0|\xa0(?=ºC)", " "),
        (r" {2,}", " "),
        (r"(?<=\)) (?=[.!:?;,])|(?<=\d) (?=%)", ""),
        (r'"([,.]+)', r'\1"'),
    ]
]
_NATIVE_DIGIT = regex.compile(r"[^\D0-9]")

_NUMBER = r"\d++\.?\d*+"
_PROTECTED = [
    regex.compile(pattern)
    for pattern in [
        r"(?i)[<\[] ?ID ?\d+ ?[>\]]",  # Text that would be taken for a placeholder.
        r"(?<![A-Za-z0-9._%+-])[A-Za-z0-9._%+-]++@[A-Za-z0-9.-]+\.[A-Za-z]{2,}",
        # Addresses and file names. ASCII only: a dotted Indic word is there to be translated.
        r"(?a)(?<![\w/.-])(?:(?:https?|ftp)://)?-*\b(?:[\w-]++\.)+[\w/?#&=%.-]+\b/?",
        # Percentages and their ranges; dates, times and scores.
        rf"~?(?<!\d)(?:{_NUMBER}\s?%?\s?-?\s?~?)?{_NUMBER}\s?%"
        r"|(?<!\d)\d++(?:[-/.,:']\d++[-/.,:'+]|[-/.:'+])\d++(?:\.\d+)?",
        r"(?<![A-Za-z0-9])[A-Za-z0-9]*+[#|@]\w+",  # Handles and hashtags.
    ]
]
_NOT_COUNTED = [None, None, ".", " .:", None]  # A match needs four characters besides these.

# The models often respell "ID" in the target's script, and then may drop the brackets.
_RESPELT_ID = r"आ[ईइय] ?\.? ?ड[ीि](?: ?\.)?|ऐ[टड]ि|آئ?ی ڈی|ꯑꯥꯏꯗꯤ|ᱟᱭᱰᱤ(?: ᱾)?"
_PLACEHOLDER = regex.compile(
    rf"(?i)(?|[<\[] *(?:ID|{_RESPELT_ID}) *([0-9]{{1,4}}) *[>\]]|(?:{_RESPELT_ID}) *([0-9]{{1,4}}))"
)
_STAND_IN = regex.compile(r"ǂ([0-9]+)ǂ")  # A word that no detokenizer or script shift touches.
_SPACE_BEFORE_ARABIC_PUNCTUATION = regex.compile(" (?=[\u061f\u06d4\u060c])")


class Prepared(NamedTuple):
    """A sentence as the model reads it, less the two language tags."""

    text: str
    placeholders: tuple[str, ...]
    """What `<ID1>`, `<ID2>` and so on stand for."""


def preprocess(text: str, tag: str, *, protect: bool = True) -> Prepared:
    """Prepares a sentence in the language `tag`. Targets take `protect=False`."""
    text = text.translate(_PLAIN_PUNCTUATION)
    for pattern, replacement in _SPACING:
        text = pattern.sub(replacement, text)
    text = _NATIVE_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    text, placeholders = _protect(text) if protect else (text, ())
    return Prepared(_tools(tag).tokenize(" ".join(text.split())).strip(), placeholders)


def postprocess(text: str, tag: str, placeholders: Sequence[str] = ()) -> str:
    """Turns the model's output into ordinary text in the language `tag`."""

    def known(match: regex.Match[str]) -> bool:
        return 1 <= int(match[1]) <= len(placeholders)

    if tag.endswith("Arab"):
        text = _SPACE_BEFORE_ARABIC_PUNCTUATION.sub("", text).replace("\u066e\u06ea", "\u0620")
    text = _PLACEHOLDER.sub(lambda match: f"ǂ{match[1]}ǂ" if known(match) else match[0], text)
    text = _tools(tag).detokenize(text)
    if tag == "ory_Orya":
        text = text.replace("\u0b2f\u0b3c", "\u0b5f")
    return _STAND_IN.sub(
        lambda match: placeholders[int(match[1]) - 1] if known(match) else match[0], text
    )


def _protect(text: str) -> tuple[str, tuple[str, ...]]:
    numbers: dict[str, int] = {}
    for pattern, not_counted in zip(_PROTECTED, _NOT_COUNTED, strict=True):

        def replace(match: regex.Match[str], not_counted: str | None = not_counted) -> str:
            if not_counted and sum(character not in not_counted for character in match[0]) < 4:
                return match[0]
            return f"<ID{numbers.setdefault(match[0], len(numbers) + 1)}>"

        text = pattern.sub(replace, text)
    return text, tuple(numbers)


@dataclass(frozen=True, slots=True)
class _Tools:
    tokenize: Callable[[str], str]
    detokenize: Callable[[str], str]


@cache
def _tools(tag: str) -> _Tools:
    if not (find_spec("indicnlp") and find_spec("sacremoses")):
        raise ModelError("IndicTrans2 needs the indic extra: pip install 'dragoman[indic]'")
    return _moses_tools() if LANGUAGES[tag] == "en" else _indic_tools(tag)


def _moses_tools() -> _Tools:
    from sacremoses import MosesDetokenizer, MosesPunctNormalizer, MosesTokenizer

    normalizer, tokenizer = MosesPunctNormalizer(), MosesTokenizer("en")
    detokenizer = MosesDetokenizer("en")
    return _Tools(
        lambda text: " ".join(tokenizer.tokenize(normalizer.normalize(text), escape=False)),
        lambda text: detokenizer.detokenize(text.split(" ")),
    )


def _indic_tools(tag: str) -> _Tools:
    from indicnlp.normalize.indic_normalize import IndicNormalizerFactory
    from indicnlp.tokenize.indic_detokenize import trivial_detokenize
    from indicnlp.tokenize.indic_tokenize import trivial_tokenize
    from indicnlp.transliterate.unicode_transliterate import UnicodeIndicTransliterator

    code = LANGUAGES[tag]
    normalizer = IndicNormalizerFactory().get_normalizer(code)
    shift = UnicodeIndicTransliterator.transliterate

    def tokenize(text: str) -> str:
        text = " ".join(trivial_tokenize(normalizer.normalize(text), code))
        if not tag.endswith(_OWN_SCRIPTS):
            text = shift(text, code, "hi").replace(" \u094d ", "\u094d")
        return text

    return _Tools(tokenize, lambda text: trivial_detokenize(shift(text, "hi", code), code))
