"""The text of an Android resource: its escapes, quoting, white space and styles."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import cycle

import regex

from dragoman.errors import InputError
from dragoman.formats import inline, xml
from dragoman.formats.entries import utf16_escapes, whole_characters
from dragoman.formats.xml import Element
from dragoman.text.markup import Role

DIRECTIVE = regex.compile(r"(?<!\d)%(?:\d{1,2}\$)?[-#+0,(]{0,3}\d{0,3}(?:\.\d{1,3})?[sdf]")

_OUTER_SPACE = regex.compile(r"\A | \Z")
_REFERENCE_SIGN = regex.compile(r"\A[@?]")
# A tag of HTML that is written as text, for `Html.fromHtml`. Its quotes stay as they are spelt.
_HTML_TAG = r"""<[A-Za-z]\w*+(?:\s++[\w-]++=(?:\\?"[^"<>]*+"|\\'[^'"<>]*+(?<=\\)'))++\s*/?>"""
_TOKEN = regex.compile(
    rf"""(?P<tag>{_HTML_TAG}) | \\u(?P<code>[0-9A-Fa-f]{{4}}) | \\(?P<sign>.?)
      | (?P<quote>") | (?P<space>[ \t\r\n]+) | [^\\"<\ \t\r\n]+ | <""",
    regex.VERBOSE | regex.DOTALL,
)
_TO_ESCAPE = regex.compile(
    rf"""(?P<tag>{_HTML_TAG}) | [\\'"\0-\x1f\ufffe\uffff] | (?<=\ )\  | (?<=\]\])>""", regex.VERBOSE
)
_CONTROLS = {"n": "\n", "t": "\t"}
_ESCAPES = {"\n": "\\n", "\t": "\\t", "\\": "\\\\", "'": "\\'", '"': '\\"'}
_ROLES_OF_EMPTY_ELEMENTS = {"br": Role.BREAK}
_CDATA = "<![CDATA["


class AndroidText:
    """The message that an element holds, and how to write another in its place."""

    def __init__(self, element: Element, line: int, plural: AndroidText | None = None) -> None:
        """`plural` is the form from which this one, a singular, may get its count."""
        self._line = line
        self._is_cdata = _CDATA in element.inner and not element.elements()
        self._is_quoted = False
        self._after_space = True
        self._wrappers: dict[str, list[str]] = {}
        """The `<xliff:g>` elements that hold a directive alone, by the directive."""
        parts = list(self._read(element))
        if self._after_space and parts:
            del parts[-1]
        if plural:
            self._wrappers = plural._wrappers | self._wrappers
        self.message = whole_characters("".join(parts), line)

    def spell(self, message: str) -> str:
        wrappers = {directive: cycle(raws) for directive, raws in self._wrappers.items()}

        def wrapped(directive: regex.Match[str]) -> str:
            return next(wrappers[directive[0]]) if directive[0] in wrappers else directive[0]

        def escape(text: str) -> str:
            escaped = _TO_ESCAPE.sub(_escape, text)
            return escaped if self._is_cdata else DIRECTIVE.sub(wrapped, xml.escape(escaped))

        # Outer spaces would be trimmed, and a first @ or ? would make a reference.
        spelt = _OUTER_SPACE.sub(r"\\u0020", inline.write(message, escape))
        spelt = _REFERENCE_SIGN.sub(r"\\\g<0>", spelt)
        return f"{_CDATA}{spelt}]]>" if self._is_cdata else spelt

    def _read(self, element: Element) -> Iterator[str]:
        for child in element.children:
            if isinstance(child, str):
                yield from self._text(child)
                continue
            self._after_space = False
            if child.name == "xliff:g":
                yield self._untranslatable(child)
            elif child.name.startswith("#") or not child.children:
                role = _ROLES_OF_EMPTY_ELEMENTS.get(child.name, Role.POINT)
                yield inline.stand_in(role, child.raw)
            else:
                # Quoting ends at each tag of a style.
                self._is_quoted = False
                yield inline.stand_in(Role.OPEN, child.start_tag, child.name)
                yield from self._read(child)
                yield inline.stand_in(Role.CLOSE, child.end_tag, child.name)
                self._is_quoted = self._after_space = False

    def _untranslatable(self, element: Element) -> str:
        if DIRECTIVE.fullmatch(element.text):
            self._wrappers.setdefault(element.text, []).append(element.raw)
            return element.text
        # One with a directive that gets its value by position must not change places.
        is_ordered = any("$" not in each for each in DIRECTIVE.findall(element.text))
        return inline.stand_in(Role.BREAK if is_ordered else Role.WORD, element.raw)

    def _text(self, spelt: str) -> Iterator[str]:
        for token in _TOKEN.finditer(spelt):
            if token["quote"]:
                self._is_quoted = not self._is_quoted
            elif token["space"] and not self._is_quoted:
                if not self._after_space:
                    yield " "
                self._after_space = True
            else:
                self._after_space = False
                yield inline.as_text(self._unescaped(token))

    def _unescaped(self, token: regex.Match[str]) -> str:
        if token["code"]:
            return chr(int(token["code"], 16))
        if token["sign"] == "u":
            raise InputError(f"line {self._line} has a \\u without four hexadecimal digits")
        return token[0] if token["sign"] is None else _CONTROLS.get(token["sign"], token["sign"])


def _escape(match: regex.Match[str]) -> str:
    return match["tag"] or _ESCAPES.get(match[0]) or "".join(utf16_escapes(match[0]))
