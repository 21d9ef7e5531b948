"""Start tags: the attributes that people read, and those that state language and encoding."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from dragoman.formats.document import Document, Edit, has_letters, splice
from dragoman.formats.html import text
from dragoman.formats.html.elements import FORMATTING
from dragoman.formats.html.tokens import TEMPLATE_CODE, Token, names
from dragoman.formats.readback import Syntax
from dragoman.text.languages import base_code, parse
from dragoman.text.markup import Piece

_READ = names(
    "alt aria-description aria-label aria-placeholder aria-roledescription aria-valuetext label"
    " placeholder title"
)
_READ_IN_COMPONENTS = names("caption description summary")
_READ_METAS = names(
    "description og:description og:image:alt og:title twitter:description twitter:image:alt"
    " twitter:title"
)
_LANGUAGE_METAS = names("content-language dc.language language")
_ROOTS = names("html body")
_RIGHT_TO_LEFT = names("Adlm Arab Aran Hebr Mand Nkoo Rohg Samr Syrc Thaa")

ATTRIBUTE = re.compile(r"""(?<=[\s/"'])([^\s/>="']+)\s*=\s*("[^"]*"|'[^']*'|[^\s>]+)""")
CHARSET = re.compile(r"""(charset\s*=\s*["']?)([\w.:-]+)""", re.IGNORECASE)


def direction_of(tag: str | None) -> str:
    language = parse(tag or "")
    script = language and (language.script or language.usual_script)
    return "rtl" if script in _RIGHT_TO_LEFT else "ltr"


class StartTags:
    """Rewrites the start tags of one document."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._source_languages = {base_code(document.source_language)} - {None}
        self._foreign_languages: set[str | None] = set()
        self._source_direction = direction_of(document.source_language)
        self._direction = direction_of(document.language)

    def is_foreign(self, token: Token) -> bool:
        """Whether an element says that it is in another language than the one being translated."""
        language = _language_of(token)
        if language is None:
            return False
        if token.name in _ROOTS:  # Pages often keep the language of their template.
            self._source_languages.add(language)
        if not self._source_languages or language in self._source_languages:
            return False
        self._foreign_languages.add(language)
        return True

    def was_foreign(self, token: Token) -> bool:
        """`is_foreign` for a tag that has been rewritten."""
        return _language_of(token) in self._foreign_languages

    def rewrite(self, token: Token, line: int | None) -> object:
        """The tag with slots for what people read, or a string if it needs none."""
        if token.kind == "end" or (token.name != "html" and not token.attributes):
            return token.raw
        replacements = list(self._replacements(token, line))
        rewritten = splice(token.raw, replacements)
        has_slots = any(not isinstance(new, str) for _, _, new in replacements)
        return rewritten if has_slots else str(rewritten)

    def _replacements(self, token: Token, line: int | None) -> Iterator[Edit]:
        lacks_direction = token.name == "html" and "dir" not in token.attributes
        if lacks_direction and self._direction == "rtl":
            yield len("<html"), len("<html"), ' dir="rtl"'
        for match in ATTRIBUTE.finditer(token.masked):
            name = match[1].lower()
            start, end = match.span(2)
            raw = token.raw[start:end]
            is_quoted = raw[0] in "\"'"
            quote = raw[0] if is_quoted else '"'
            value = raw[1:-1] if is_quoted else raw
            is_code = not is_quoted and "\ufffd" in match[2]
            if is_code or name not in token.attributes:
                continue
            if _is_read(token, name):
                yield start, end, self._slot(value, quote, raw, line)
            elif (stated := self._statement(token, name, value)) != value:
                yield start, end, f"{quote}{stated}{quote}"

    def _slot(self, value: str, quote: str, original: str, line: int | None) -> object:
        escaped = list(text.around_code(value))
        pieces = text.unescaped(escaped)
        if not has_letters(pieces):
            return original
        write = text.writer(text.references_in(escaped) | {quote: html.escape(quote)})
        syntax = Syntax([lambda translation: quote + write(translation) + quote], _parse_value)
        return self._document.slot(pieces, syntax, original, line=line)

    def _statement(self, token: Token, name: str, value: str) -> str:
        """The value that an attribute must have for the translated page."""
        meta = _meta_name(token) if name == "content" else ""
        if token.name == "meta" and name == "charset":
            return value if value.lower() == "utf-8" else "utf-8"
        if meta == "content-type":
            return value if "utf-8" in value.lower() else CHARSET.sub(r"\1utf-8", value)
        language = self._document.language
        if language is None or TEMPLATE_CODE.search(value):
            return value
        if (name in ("lang", "xml:lang") and _language_of(token)) or meta in _LANGUAGE_METAS:
            return language
        if meta == "og:locale":
            return language.replace("-", "_")
        if name == "dir" and token.name in _ROOTS and value.lower() != "auto":
            return self._direction
        # On a phrase or a field, it is there for a number or an address.
        is_block = token.name not in FORMATTING and token.name not in ("code", "input", "pre")
        if name == "dir" and value.lower() == self._source_direction:
            return self._direction if is_block or _language_of(token) else value
        return value


def _language_of(token: Token) -> str | None:
    stated = token.attributes.get("lang") or token.attributes.get("xml:lang")
    return base_code(stated) if stated and token.name not in ("code", "pre") else None


def _meta_name(token: Token) -> str:
    if token.name != "meta":
        return ""
    found = (token.attributes.get(name) for name in ("name", "property", "http-equiv"))
    return next(filter(None, found), "").lower()


def _is_read(token: Token, name: str) -> bool:
    if name == "content":
        return _meta_name(token) in _READ_METAS
    if name == "value":  # With a name, the server would receive it.
        is_button = token.attributes.get("type", "").lower() in ("button", "reset", "submit")
        return token.name == "input" and is_button and "name" not in token.attributes
    if token.name in ("link", "script", "style"):  # Their titles group style sheets.
        return False
    if name == "abbr":
        return token.name == "th"
    return name in _READ or (name in _READ_IN_COMPONENTS and token.raw[1].isupper())


def _parse_value(quoted: str) -> list[Piece]:
    return text.unescaped(text.around_code(quoted[1:-1]))
