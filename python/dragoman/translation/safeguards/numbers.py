"""Whether a translation has its source's numbers, in any script and grouping."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction

from dragoman.text.markup import Piece

NUMBER = re.compile(r"(?:(?<![^\s(])[-−])?\d+(?:[-.,:/]\d+)*")
"""A number with its sign, or a date, time or version."""

_DIGITS = re.compile(r"\d\d*")  # `re` scans faster for a single first character.
_THOUSANDS = [
    re.compile(rf"(?<=\d)[{separators}](?=\d{{3}}(?!\d)|\d\d,\d{{3}})")
    for separators in (".,'’٬", r".,'’٬\s")
]
_DECIMAL = re.compile(r"(?<![\d.,])(\d+)[.,](\d\d?)(?![.,]?\d)")
_GROUPED_DECIMAL = re.compile(r"(?<![\d.,])\d{1,3}(?:(?:,\d{2,3})+\.|(?:\.\d{3})+,)\d+")
_NEGATIVE = re.compile(r"(?<![^\s(])(?<!\d )[-−](?=\d)")
_SIGNED = re.compile(r"[-−]\d")
_MINUS = re.compile(r"[-−–‑] ?\d|\d[-−]")  # Right-to-left text may have the sign last.
_AFTERNOON = re.compile(r"\d\s?p\.?\s?m\b|午後|下午|晚上|오후", re.IGNORECASE)
# Other languages write these without digits, or with fewer.
_OPTIONAL = re.compile(
    r"(?<=\d)[:.,h]00(?![.,:]?\d)|(?<!\d)\d\d?(?=\s?[月월])|(?<!\d)(?:19|20)(?=\d0['’]?s\b)"
)
_DECADE = re.compile(r"\d0['’]?s\b")
_CAPITALS = re.compile(r"\b[IVX]{2,}")
_ROMAN = {  # Many languages number centuries and rulers so.
    "X" * tens + units: 10 * tens + value
    for tens in range(3)
    for value, units in enumerate(["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"])
}

# Languages count large amounts in different units: 1.5 million is 150万, or 15 lakh.
_POWERS_OF_TEN = {
    2: "[百백]",
    3: r"[千천]|thousand|mil\b|mille\b|tausend|тыс|हज़?ार",
    4: "[万萬만]",
    5: "lakh|लाख",
    6: "mill?i?[oóõ]n|milh[ãõ]|млн|миллион|मिलियन",
    7: "crore|करोड़",
    8: "[億亿억]",
    9: r"billion|bn\b|bilh[ãõ]|mill?iard|млрд|миллиард|अरब",
    12: "[兆조]|trillion",
}
_UNIT = re.compile(
    "|".join(f"(?P<e{power}>{names})" for power, names in _POWERS_OF_TEN.items()), re.IGNORECASE
)
_ANY_UNIT = "|".join(_POWERS_OF_TEN.values())
_TERM = re.compile(rf"(\d[\d.,]{{0,20}})((?:\s?(?:{_ANY_UNIT})){{0,3}})", re.IGNORECASE)
_AMOUNT = re.compile(rf"(?:{_TERM.pattern}){{1,4}}", re.IGNORECASE)

_ENGLISH_NUMBER_WORD = re.compile(
    r"\b(?:zero|nil|t(?:wo|wice|we[ln]|hree|hir|en|housand|ri)|f(?:our|ort|ive|if|irst)|six|seven"
    r"|eight|nin[et]|eleven|second|hundred|[mb]illion|dozen|half|quarter|double|decade|centur"
    r"|noon|mid(?:day|night)|jan|feb|mar|apr|may|ju[nl]|aug|sep|oct|nov|dec|(?-i:[IVX]{2}))",
    re.IGNORECASE,
)
_IDIOM = re.compile(r"(?:1st|2nd|3rd)(?<!\w...)(?=[ -](?i:party|parties|person|hand)\b)")
_ORDINAL_WORDS = {"1st": "first", "2nd": "second", "3rd": "third"}


def with_idioms_spelt_out(english: Sequence[Piece]) -> list[Piece]:
    """Writes "third party" for "3rd party", which counts nothing and so needs no digit."""
    return [
        _IDIOM.sub(_ordinal_word, piece) if isinstance(piece, str) else piece for piece in english
    ]


def _ordinal_word(match: re.Match[str]) -> str:
    word = _ORDINAL_WORDS[match[0]]
    return word if match.start() else word.capitalize()


def may_differ(source: str, output: str) -> bool:
    """A quick test, which nearly all sentences fail: they have the same digits, and no sign."""
    digits = _DIGITS.findall(source)
    if digits != _DIGITS.findall(output):
        return True
    return bool(digits and (_SIGNED.search(source + output) or _GROUPED_DECIMAL.search(source)))


def missing(source: str, output: str) -> list[str]:
    """The source's numbers that the output lacks, or has with other digits or no sign."""
    digits = _DIGITS.findall(source)
    if not digits:
        return []
    if _NEGATIVE.search(source) and not _MINUS.search(output):
        return [number for number in NUMBER.findall(source) if number[0] in "-−"]
    if muddled := list(_muddled_marks(source, output)):
        return muddled
    if digits == _DIGITS.findall(output):
        return []
    if sorted(digits) == sorted(_DIGITS.findall(output)) and not _UNIT.search(source):
        return list(_scrambled_decimals(source, output))
    required, output = _without_equal_amounts(source, output)
    required = _OPTIONAL.sub("", required)
    written = _written(output, is_afternoon=bool(_AFTERNOON.search(f"{source} {output}")))
    if _DECADE.search(source):  # `required` has only the 90 of "1990s".
        written.update([run[2:] for run in written if len(run) == 4])
    lacking = [reading - written for reading in _readings(required)]
    if not all(lacking):
        return list(_scrambled_decimals(required, output))
    wanted = set[str]().union(*lacking)
    return [number for number in NUMBER.findall(source) if _may_hold(number, wanted)]


def added(source: str, output: str) -> list[str]:
    """The output's numbers that the source does not have in digits, or not as often."""
    digits = _DIGITS.findall(output)
    if not digits or digits == _DIGITS.findall(source):
        return []
    return missing(output, source)


def may_spell_a_number(english: str) -> bool:
    """Whether an English text has a word that a translation may write in digits."""
    return _ENGLISH_NUMBER_WORD.search(english) is not None


def _may_hold(number: str, runs: set[str]) -> bool:
    readings = [*_readings(number), *_readings(_OPTIONAL.sub("", number))]
    digits = [run for reading in readings for run in reading]
    # A number may be one group of "12 000", or the "1990" of "1990s".
    return any(run in wanted or wanted in run for run in digits for wanted in runs)


def _written(text: str, *, is_afternoon: bool) -> Counter[str]:
    """Every run of digits that a text may be taken to hold."""
    written = Counter[str]()
    for reading in [*_readings(text), *_readings(_OPTIONAL.sub("", text))]:
        written |= reading
    written.update(str(_ROMAN[each]) for each in _CAPITALS.findall(text) if each in _ROMAN)
    if is_afternoon:
        hours = [hour for hour in range(1, 24) if str(hour) in written]
        written.update(str((hour + 12) % 24) for hour in hours)
    return written


def _readings(text: str) -> list[Counter[str]]:
    """Runs of digits: as they stand, and with thousands joined in two ways."""
    spellings = [text, *(separator.sub("", text) for separator in _THOUSANDS)]
    return [Counter(map(_plain_digits, _DIGITS.findall(each))) for each in spellings]


def _plain_digits(run: str) -> str:
    latin = run if run.isascii() else "".join(str(int(digit)) for digit in run)
    return latin.lstrip("0") or "0"


def _scrambled_decimals(source: str, output: str) -> Iterator[str]:
    """Decimals whose two parts are both in the output, but the wrong way round."""
    written = set(_DECIMAL.findall(output))
    for decimal in _DECIMAL.finditer(source):
        whole, fraction = decimal.groups()
        if (whole, fraction) not in written and (fraction, whole) in written:
            yield decimal[0]


def _muddled_marks(source: str, output: str) -> Iterator[str]:
    """Numbers such as 1,250.50 that the output writes with one mark for thousands and decimals."""
    for number in _GROUPED_DECIMAL.findall(source):
        if number.replace(",", ".") in output or number.replace(".", ",") in output:
            yield number


def _without_equal_amounts(source: str, output: str) -> tuple[str, str]:
    """Both texts, less the amounts that they write with different units."""
    if not (_UNIT.search(source) or _UNIT.search(output)):
        return source, output
    shared = Counter(map(_value, _AMOUNT.finditer(source)))
    shared &= Counter(map(_value, _AMOUNT.finditer(output)))

    def without_shared(text: str) -> str:
        left = shared.copy()

        def drop(amount: re.Match[str]) -> str:
            value = _value(amount)
            left[value] -= 1
            return amount[0] if left[value] < 0 else " "

        return _AMOUNT.sub(drop, text)

    return without_shared(source), without_shared(output)


def _value(amount: re.Match[str]) -> Fraction:
    total = Fraction()
    for digits, units in _TERM.findall(amount[0]):
        whole, *fractions = _DIGITS.findall(_THOUSANDS[0].sub("", digits))
        fraction = "".join(fractions)
        power = sum(int(str(unit.lastgroup)[1:]) for unit in _UNIT.finditer(units))
        total += int(whole + fraction) * Fraction(10) ** (power - len(fraction))
    return total
