"""XML as a tree that knows its place in the source, so that all but the edits keeps its spelling.

No DTD is read, and a file that declares entities is refused, so none is fetched or expanded.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NoReturn, TypeAlias
from xml.parsers import expat

from dragoman.errors import InputError
from dragoman.formats.document import Document, Edit, Joined, splice

Handlers: TypeAlias = Mapping[str, Callable[["Element"], None]]

COMMENT = "#comment"
INSTRUCTION = "#instruction"
ROOT = "#root"
MAX_DEPTH = 200

_XML_NAMESPACE = "http://www.w3.org/XML/1998/namespace"
_START_TAG = re.compile(r"""<([^\s/>]+)(?:[^>"']+|"[^"]*"|'[^']*')*>""")
_ATTRIBUTE = re.compile(r"""\s+([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")
_ENCODING = re.compile(r"""<\?xml\s[^>]*\bencoding\s*=\s*["']([\w.:-]+)""")
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\r": "&#13;"})
_ATTRIBUTE_ESCAPES = _ESCAPES | str.maketrans(
    {'"': "&quot;", "'": "&apos;", "\n": "&#10;", "\t": "&#9;"}
)
_FORBIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TO_ESCAPE = re.compile(f"[&<>\r{_FORBIDDEN.pattern[1:]}")
_HIGH_BIT = bytes(byte >> 7 for byte in range(256))
_ELEMENTS_BETWEEN_CHECKS = 4096


class _Names(dict[str, str]):
    """From expat's "namespace local" to "prefix:local", with the reader's prefixes."""

    def __init__(self, prefixes: Mapping[str, str]) -> None:
        self._prefixes = {"": "", _XML_NAMESPACE: "xml", **prefixes}

    def __missing__(self, expanded: str) -> str:
        namespace, _, local = expanded.rpartition(" ")
        prefix = self._prefixes.get(namespace, f"{{{namespace}}}")
        self[expanded] = f"{prefix}:{local}" if prefix else local
        return self[expanded]


@dataclass(slots=True, eq=False, repr=False)
class Element:
    """An element, or a comment or processing instruction, whose one child is its text."""

    name: str
    children: list[Element | str]
    """Text is unescaped, and CDATA sections are a part of it."""
    source: str
    start: int
    inner_end: int
    """Where the end tag starts, or where an empty-element tag ends."""
    _attributes: dict[str, str]
    _names: _Names

    @property
    def inner_start(self) -> int:
        if self.name in (COMMENT, INSTRUCTION):
            return self.inner_end
        return _start_tag(self.source, self.start).end()

    @property
    def end(self) -> int:
        if self.name in (COMMENT, INSTRUCTION) or self.is_self_closing:
            return self.inner_end
        return self.source.index(">", self.inner_end) + 1

    @property
    def is_self_closing(self) -> bool:
        return not self.children and self.source.startswith("/>", self.inner_start - 2)

    @property
    def raw(self) -> str:
        """The whole element as the source spells it."""
        return self.source[self.start : self.end]

    @property
    def inner(self) -> str:
        """What the source has between the tags."""
        return self.source[self.inner_start : self.inner_end]

    @property
    def start_tag(self) -> str:
        return self.source[self.start : self.inner_start]

    @property
    def end_tag(self) -> str:
        return self.source[self.inner_end : self.end]

    @property
    def prefix(self) -> str:
        """The source's own prefix with its colon, or nothing: for writing elements beside it."""
        spelt = _start_tag(self.source, self.start)[1]
        return spelt[: spelt.find(":") + 1]

    @property
    def text(self) -> str:
        """All the text inside, without that of comments and instructions among the children."""
        if len(self.children) == 1 and isinstance(self.children[0], str):
            return self.children[0]
        return "".join(
            child if isinstance(child, str) else child.text
            for child in self.children
            if isinstance(child, str) or child.name not in (COMMENT, INSTRUCTION)
        )

    @property
    def attributes(self) -> dict[str, str]:
        return {self._names[name]: value for name, value in self._attributes.items()}

    def get(self, name: str, default: str = "") -> str:
        """The unescaped value of an attribute."""
        for expanded, value in self._attributes.items():
            if self._names[expanded] == name:
                return value
        return default

    def elements(self, *names: str) -> list[Element]:
        """The children that have one of the names. With no name, all that are not text."""
        return [
            child
            for child in self.children
            if not isinstance(child, str) and (not names or child.name in names)
        ]

    def find(self, *path: str) -> Element | None:
        """The first child of the first name, then its first child of the second, and so on."""
        for child in self.children:
            if not isinstance(child, str) and child.name == path[0]:
                return child.find(*path[1:]) if path[1:] else child
        return None

    def descendants(self, *names: str) -> Iterator[Element]:
        """The elements at any depth that have one of the names, but not those inside them."""
        for child in self.children:
            if isinstance(child, str):
                continue
            if child.name in names:
                yield child
            elif child.children:
                yield from child.descendants(*names)

    def replacing_content(self, content: object) -> Edit:
        """The edit that puts a string or slot between the tags, also of an empty element."""
        if not self.is_self_closing:
            return self.inner_start, self.inner_end, content
        end_tag = f"</{_start_tag(self.source, self.start)[1]}>"
        return self.end - len("/>"), self.end, Joined([">", content, end_tag])

    def setting(self, name: str, value: object) -> Edit:
        """The edit that sets an attribute, or removes it for None. `name` is as the source has it.

        A string is escaped. Anything else, such as a slot, must escape itself.
        """
        spelt = escape_attribute(value) if isinstance(value, str) else value
        position = _start_tag(self.source, self.start).end(1)
        while attribute := _ATTRIBUTE.match(self.source, position):
            if attribute[1] == name:
                if value is None:
                    return *attribute.span(), ""
                return attribute.start(2) + 1, attribute.end(2) - 1, spelt
            position = attribute.end()
        return position, position, "" if value is None else Joined([f' {name}="', spelt, '"'])

    def edited(self, edits: Iterable[Edit]) -> Joined:
        """The element with edits that lie inside it."""
        return edited_range(self.source, self.start, self.end, edits)


def parse(source: str, document: Document, prefixes: Mapping[str, str] | None = None) -> Element:
    """The root element. Raises `InputError`, with the line, if the source is not well-formed.

    `prefixes` gives the prefix by which the reader knows each namespace, whichever the file uses;
    it may be empty. Other namespaces appear as "{namespace}:local". Without `prefixes`, names are
    as the source spells them.
    """
    return _Builder(source, document, prefixes).build()


def visit(source: str, document: Document, prefixes: Mapping[str, str], handlers: Handlers) -> None:
    """As `parse`, but builds only the elements that have handlers, with all that they hold.

    Each goes to its handler as soon as it ends. That of `ROOT` gets the root's start tag first.
    """
    _Visitor(source, document, prefixes, handlers).run()


def is_well_formed(text: str) -> bool:
    """Also as to its namespaces. For text that is known to declare no entities."""
    try:
        expat.ParserCreate("utf-8", " ").Parse(text.encode(), True)
    except expat.ExpatError:
        return False
    return True


def edited(source: str, edits: Iterable[Edit]) -> Joined:
    """A whole file with its edits, declared as the UTF-8 that it will be written in."""
    declared = _ENCODING.match(source)
    if declared and declared[1].lower() != "utf-8":
        edits = [(*declared.span(1), "UTF-8"), *edits]
    return splice(source, _in_order(edits))


def edited_range(source: str, start: int, end: int, edits: Iterable[Edit]) -> Joined:
    """A range of a file, with edits that lie inside it."""
    shifted = ((first - start, last - start, new) for first, last, new in _in_order(edits))
    return splice(source[start:end], shifted)


def escape(text: str) -> str:
    return without_forbidden(text).translate(_ESCAPES) if _TO_ESCAPE.search(text) else text


def escape_attribute(text: str) -> str:
    """Escapes for either kind of quotation mark."""
    return without_forbidden(text).translate(_ATTRIBUTE_ESCAPES)


def without_forbidden(text: str) -> str:
    """Leaves out the control characters that XML has no way to hold."""
    return _FORBIDDEN.sub("", text)


def declared_encoding(data: bytes) -> str | None:
    declared = _ENCODING.match(data[:200].decode("latin-1"))
    # A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    return declared[1] if declared and not declared[1].lower().startswith("utf-16") else None


def _in_order(edits: Iterable[Edit]) -> list[Edit]:
    return sorted(edits, key=lambda edit: edit[:2])


def _start_tag(source: str, start: int) -> re.Match[str]:
    match = _START_TAG.match(source, start)
    assert match, "expat has found a start tag here"
    return match


class _Builder:
    """Builds the tree from expat's events."""

    def __init__(self, source: str, document: Document, prefixes: Mapping[str, str] | None) -> None:
        self._source = source
        self._data = source.encode(errors="surrogatepass")  # Which expat then refuses.
        self._high_bits = b"" if source.isascii() else self._data.translate(_HIGH_BIT)
        self._document = document
        self._names = _Names(prefixes or {})
        self._open = [Element("", [], source, 0, 0, {}, self._names)]
        self._count = 0
        self._ascii_end = self._end_of_ascii(0)
        self._extra_bytes = 0  # Those before `_ascii_end` that start no character.
        self._parser = expat.ParserCreate("utf-8", None if prefixes is None else " ")

    def build(self) -> Element:
        self.run()
        return next(each for each in self._open[0].elements() if not each.name.startswith("#"))

    def run(self) -> None:
        parser = self._parser
        parser.buffer_text = True
        parser.buffer_size = max(len(self._data), 1)  # So that no text comes in several parts.
        parser.specified_attributes = True
        self._listen()
        parser.CommentHandler = lambda text: self._aside(COMMENT, text, "-->")
        parser.ProcessingInstructionHandler = lambda _, text: self._aside(INSTRUCTION, text, "?>")
        parser.EntityDeclHandler = self._refuse_entity
        parser.SkippedEntityHandler = self._refuse_entity
        try:
            parser.Parse(self._data, True)
        except expat.ExpatError as error:
            cause = expat.ErrorString(error.code)
            raise InputError(f"line {error.lineno} is not well-formed XML: {cause}") from None
        finally:
            del self._parser  # Its handlers refer to this object, which would keep the tree alive.

    def _listen(self) -> None:
        self._parser.StartElementHandler = self._start
        self._parser.EndElementHandler = self._end
        self._parser.CharacterDataHandler = self._text

    def _offset(self) -> int:
        """Where the event is, in characters. Expat counts bytes."""
        index = self._parser.CurrentByteIndex
        if index > self._ascii_end:
            passed = self._data[self._ascii_end : index]
            self._extra_bytes += len(passed) - len(passed.decode())
            self._ascii_end = self._end_of_ascii(index)
        return index - self._extra_bytes

    def _end_of_ascii(self, start: int) -> int:
        return found if (found := self._high_bits.find(1, start)) >= 0 else len(self._data)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        names = self._names
        element = Element(names[name], [], self._source, self._offset(), 0, attributes, names)
        self._open[-1].children.append(element)
        self._open.append(element)
        self._count += 1
        if len(self._open) > MAX_DEPTH or self._count % _ELEMENTS_BETWEEN_CHECKS == 0:
            self._check()

    def _check(self) -> None:
        if len(self._open) > MAX_DEPTH:
            self._refuse(f"has elements nested more than {MAX_DEPTH} deep")
        self._document.check_cancelled()
        self._document.check_size(self._count)

    def _end(self, name: str) -> None:
        self._open.pop().inner_end = self._offset()

    def _text(self, text: str) -> None:
        self._open[-1].children.append(text)

    def _aside(self, name: str, text: str, closer: str) -> None:
        start = self._offset()
        end = self._source.index(closer, start + len(closer) + 1) + len(closer)
        element = Element(name, [text], self._source, start, end, {}, self._names)
        self._open[-1].children.append(element)
        self._count += 1
        self._document.check_size(self._count)

    def _refuse_entity(self, name: str, *details: object) -> NoReturn:
        self._refuse(
            f"has the entity {name!r}, and entities are never expanded; write out its text"
        )

    def _refuse(self, cause: str) -> NoReturn:
        raise InputError(f"line {self._parser.CurrentLineNumber} {cause}")


class _Visitor(_Builder):
    """Passes over all that is outside the elements which have handlers."""

    def __init__(
        self, source: str, document: Document, prefixes: Mapping[str, str], handlers: Handlers
    ) -> None:
        super().__init__(source, document, prefixes)
        self._handlers = handlers
        self._outside = self._open[0]  # Stands for each open element that is not built.

    def _listen(self) -> None:
        self._parser.StartElementHandler = self._start_root

    def _start_root(self, name: str, attributes: dict[str, str]) -> None:
        if ROOT in self._handlers:
            root = Element(ROOT, [], self._source, self._offset(), 0, attributes, self._names)
            self._handlers[ROOT](root)
        self._pass_over()
        self._start_outside(name, attributes)

    def _pass_over(self) -> None:
        self._parser.StartElementHandler = self._start_outside
        self._parser.EndElementHandler = self._end_outside
        self._parser.CharacterDataHandler = None

    def _start_outside(self, name: str, attributes: dict[str, str]) -> None:
        if self._names[name] in self._handlers:
            super()._listen()
            self._start(name, attributes)
            return
        self._open.append(self._outside)
        self._count += 1
        if len(self._open) > MAX_DEPTH or self._count % _ELEMENTS_BETWEEN_CHECKS == 0:
            self._check()

    def _end_outside(self, name: str) -> None:
        self._open.pop()

    def _end(self, name: str) -> None:
        element = self._open.pop()
        element.inner_end = self._offset()
        if self._open[-1] is self._outside:
            self._outside.children.clear()
            self._pass_over()
            self._handlers[element.name](element)
