"""Passages of XML that have no markup inside: the text of an element, or of an attribute."""

from __future__ import annotations

from collections.abc import Iterator

from dragoman.formats import xml
from dragoman.formats.document import Document, Edit, has_letters
from dragoman.formats.readback import Syntax, escaping

TEXT = Syntax([escaping(xml.escape)])
ATTRIBUTE = Syntax([escaping(xml.escape_attribute)])


def text_edits(document: Document, element: xml.Element) -> Iterator[Edit]:
    """The edit that translates an element's text, if it has words and no children."""
    if not element.elements() and has_letters([element.text]):
        yield element.replacing_content(document.slot([element.text], TEXT, element.inner))


def attribute_edits(
    document: Document, element: xml.Element, *names: str, syntax: Syntax = ATTRIBUTE
) -> Iterator[Edit]:
    """The edits that translate those of the attributes that have words.

    An attribute with a prefix is taken to have that of its element.
    """
    for name in names:
        if has_letters([value := element.get(name)]):
            spelt = element.prefix + name.partition(":")[2] if ":" in name else name
            yield element.setting(spelt, document.slot([value], syntax))
