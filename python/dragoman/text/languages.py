"""Matching any usual spelling of a language to a model's own code for it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from functools import cache, cached_property, lru_cache
from typing import Literal, NamedTuple

from dragoman.errors import InputError

# Codes of models and of other translation tools, and names, that the IANA registry lacks.
_ALIASES = {
    "jap": "ja",
    "ns": "nso",
    "pb": "pt-BR",
    "pob": "pt-BR",
    "zt": "zh-Hant",
    "farsi": "fa",
    "greek": "el",
    "mandarin": "zh",
    "cantonese": "yue",
    "meitei": "mni",
    "simplified chinese": "zh-Hans",
    "chinese (simplified)": "zh-Hans",
    "traditional chinese": "zh-Hant",
    "chinese (traditional)": "zh-Hant",
    "brazilian portuguese": "pt-BR",
    "portuguese (brazil)": "pt-BR",
}
_USUAL_MEMBER_OF = {"fuv": "ff", "gom": "kok", "nb": "no", "pbt": "ps", "quy": "qu"}
_MOST_LISTED = 12
_BETTER_KNOWN_AS = {"bn": "Bengali"}
_SAMPLED_WORDS = 60


class Language(NamedTuple):
    code: str
    """The shortest ISO 639 code."""
    base: str
    """`code`, or the macrolanguage that people mean by it: "ar" for "arb"."""
    script: str | None
    """As written, or as the region implies: Hant for zh-TW."""
    usual_script: str | None
    region: str | None

    @property
    def subtag(self) -> str:
        """How a standard tag starts: as `base`, but Bokmål is known as "nb" and not as "no"."""
        return "nb" if self.code == "nb" else self.base

    @property
    def tag(self) -> str:
        """As files declare it, such as "pt-BR". A script that the region implies is left out."""
        if self.region:
            implied = require(f"{self.subtag}-{self.region}", "target")
            if self.script in (None, implied.script or implied.usual_script):
                return f"{self.subtag}-{self.region}"
        return "-".join(filter(None, [self.subtag, self.script, self.region]))


@lru_cache(maxsize=1024)
def parse(spelling: str) -> Language | None:
    """Reads a code or an English name. None if it is neither."""
    import langcodes

    key = spelling.strip().lower()
    tag = _ALIASES.get(key, key)
    if not (tag.isascii() and len(tag) < 40 and langcodes.tag_is_valid(tag)):
        tag = _codes_by_name().get(key, "und")
    language = langcodes.Language.get(tag)
    if language.language is None:
        return None
    base = language.prefer_macrolanguage().language or language.language
    usual = langcodes.Language.make(base).maximize().script
    script = (
        language.script
        or langcodes.Language.make(base, territory=language.territory).maximize().script
    )
    return Language(
        language.language,
        _USUAL_MEMBER_OF.get(base, base),
        {"Hang": "Kore"}.get(script or "", script) if language.script or script != usual else None,
        usual,
        language.territory if language.territory != "XX" else None,
    )


def base_code(spelling: str | None) -> str | None:
    """The plain code of a language, such as "zh" for "cmn_Hans"."""
    language = parse(spelling) if spelling else None
    return language.base if language else None


def english_name(tag: str, own_names: Mapping[str, str]) -> str:
    """Such as "Portuguese (Brazil)". `own_names` has, by tag, any that are to be used instead."""
    from babel import Locale

    english, language = Locale("en"), require(tag, "target")
    script = language.script if language.script != language.usual_script else None
    region = None if language.base == "zh" else language.region  # There it only tells the script.
    if own := own_names.get("-".join(filter(None, [language.subtag, script, region]))):
        return own
    name = _BETTER_KNOWN_AS.get(language.subtag) or english.languages.get(language.subtag)
    if name is None:
        listed = (name for name, code in _codes_by_name().items() if code == language.subtag)
        name = next(listed, language.subtag).title()
    details = [english.scripts.get(script or ""), english.territories.get(region or "")]
    return f"{name} ({', '.join(filter(None, details))})" if any(details) else str(name)


@lru_cache(maxsize=256)
def sample_words(tag: str | None) -> str:
    """Some words of a language: its names for other languages. Empty if CLDR has none."""
    from babel import Locale, UnknownLocaleError

    try:
        names = Locale.parse(tag, sep="-").languages.values()
    except (UnknownLocaleError, ValueError):
        return ""
    return " ".join(list(names)[:_SAMPLED_WORDS])


def is_one_language(code: str) -> bool:
    """False for OPUS-MT's groups, such as "ROMANCE", "gem" and "mul"."""
    return parse(code) is not None and (len(code) == 2 or code not in _registry()[1])


def require(spelling: object, role: str) -> Language:
    """Parses a language where any would do, or says which ones the caller may have meant."""
    language = parse(spelling) if isinstance(spelling, str) else None
    if language is None:
        common = (code for code in _codes_by_name().values() if len(code) == 2)
        raise InputError(
            f'Unknown {role} language {spelling!r}. Give a code such as "de", or an English name.'
            + _suggestion(str(spelling), set(common))
        )
    return language


class LanguageSet:
    """The languages of one side of a model, by the model's own codes. Empty if it names none."""

    def __init__(
        self, role: Literal["source", "target"], codes: Iterable[str], default: str | None = None
    ) -> None:
        self.role = role
        self.codes = list(dict.fromkeys(codes))
        self.default = self.codes[0] if len(self.codes) == 1 else default
        self._by_spelling = {_fold(code): code for code in self.codes}

    @cached_property
    def tags(self) -> list[str]:
        """For each language, the shortest standard tag that selects it."""
        return sorted(map(self._tag, self.codes))

    def resolve(self, spelling: str | None, model: str) -> str | None:
        """The model's code. None only where the model names no languages and none was asked for."""
        if spelling is None:
            if self.default is None and self.codes:
                raise InputError(f"{model} needs a {self.role} language. {self._choices()}")
            return self.default
        if not self.codes:
            return require(spelling, self.role).base
        if code := isinstance(spelling, str) and self.find(spelling):
            return code
        raise InputError(
            f"{model} has no {self.role} language {spelling!r}."
            f"{_suggestion(str(spelling), self.codes)} {self._choices()}"
        )

    def find(self, spelling: str) -> str | None:
        if code := self._by_spelling.get(_fold(spelling)):
            return code
        if (wanted := parse(spelling)) is None:
            return None

        def fits(offered: Language) -> bool:
            # A model that names no script may well read several, but it writes the usual one.
            if wanted.script is None or (offered.script is None and self.role == "source"):
                return True
            return wanted.script == (offered.script or offered.usual_script)

        def closeness(offered: Language) -> tuple[bool, ...]:
            return (
                (offered.script or offered.usual_script) == (wanted.script or wanted.usual_script),
                offered.region == wanted.region,
                offered.region is None,
                offered.script is not None,
                offered.code == wanted.code,
            )

        offers = [offer for offer in self._by_base.get(wanted.base, []) if fits(offer[1])]
        return max(offers, key=lambda offer: closeness(offer[1]))[0] if offers else None

    @cached_property
    def _by_base(self) -> dict[str, list[tuple[str, Language]]]:
        offers: dict[str, list[tuple[str, Language]]] = {}
        for code in self.codes:
            if language := parse(code):
                offers.setdefault(language.base, []).append((code, language))
        return offers

    def _tag(self, code: str) -> str:
        if (language := parse(code)) is None:
            return code
        short = language.subtag
        tags = (short, f"{short}-{language.script}", f"{short}-{language.region}", language.code)
        is_usual = language.script in (None, language.usual_script)
        return next((tag for tag in tags[0 if is_usual else 1 :] if self.find(tag) == code), code)

    def _choices(self) -> str:
        if len(self.codes) <= _MOST_LISTED:
            return f"It has: {', '.join(self.tags)}."
        some = ", ".join(self.tags[:5])
        return f"`{self.role}_languages` lists all {len(self.codes)}, such as {some}."


def _fold(code: str) -> str:
    return code.strip().lower().replace("_", "-")


def _suggestion(spelling: str, codes: Iterable[str]) -> str:
    import difflib

    spelling = _fold(spelling)[:40]
    names = {code: name for name, code in reversed(_codes_by_name().items())}
    meant = base_code(spelling.partition("-")[0])
    near = [code for code in codes if meant and base_code(code) == meant]
    known = {
        text: code for code in codes for text in (names.get(base_code(code) or "", ""), _fold(code))
    }
    if spelling and not near:
        near = [known[text] for text in difflib.get_close_matches(spelling, known, cutoff=0.7)]
    return f" Did you mean {' or '.join(list(dict.fromkeys(near))[:4])}?" if near else ""


def _codes_by_name() -> dict[str, str]:
    return _registry()[0]


@cache
def _registry() -> tuple[dict[str, str], set[str]]:
    """Codes by English name, and the codes that stand for groups of languages."""
    from langcodes.registry_parser import parse_registry

    names: dict[str, str] = {}
    groups = set()
    for entry in parse_registry():  # type: ignore[no-untyped-call]
        if entry["Type"] != "language":
            continue
        if entry.get("Scope") in ("collection", "special"):
            groups.add(entry["Subtag"])
        elif entry.get("Scope") != "private-use":
            for name in entry["Description"]:
                names.setdefault(re.sub(r" \(.*\)", "", name).lower(), entry["Subtag"])
    return names, groups
