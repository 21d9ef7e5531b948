"""Tags that a chat model sees, in a short form, and moves with their words."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count

from dragoman.text.markup import Role, Tag, TagSpan, parents, partners
from dragoman.text.spans import Protected
from dragoman.text.words import spelt_length
from dragoman.translation.safeguards.masking import Anchor, Masked, Reading, StandIn
from dragoman.translation.safeguards.passage import nesting

SPELLING = re.compile(r"</?[bx]\d+/?>")
_SPACE_AFTER_OPENING = re.compile(r" ?((?:<b\d+>)+) +")
_SPACE_BEFORE_CLOSING = re.compile(r" +((?:</b\d+>)+) ?")
_MOST_GROWTH = 3  # Of the words in a pair, or their shrinking.
_SPARE_LETTERS = 12
_FARTHEST_FORCED_MOVE = 0.4  # As a share of the text.


def with_tags(masked: Masked, pairs: Mapping[Tag, Tag]) -> Masked:
    """The same text, with a stand-in such as `<b1>` or `<x2/>` for each of its anchors."""
    spellings = _spellings([anchor.tag for anchor in masked.anchors], pairs)
    text, stand_ins, position = "", [], 0
    items: list[Anchor | StandIn] = [*masked.anchors, *masked.stand_ins]
    for item in sorted(items, key=lambda each: each.offset):
        text += masked.text[position : item.offset]
        if isinstance(item, StandIn):
            stand_ins.append(replace(item, offset=len(text)))
            text += item.text
            position = item.span[1]
            continue
        position = item.offset
        text += " " * (item.space_before and text[-1:] not in " ")
        stand_ins.append(StandIn([item.tag], spellings[item.tag], False, len(text)))
        text += spellings[item.tag]
        text += " " * (item.space_after and masked.text[position : position + 1] not in " ")
    return Masked(text + masked.text[position:], masked.written, stand_ins)


def without_tags(masked: Masked, output: str) -> str:
    """An output with none of the stand-ins of `with_tags`, nor any that the model made up."""
    for each in masked.stand_ins:
        if each.tag:
            output = output.replace(each.text, "")
    return re.sub(" +", " ", SPELLING.sub("", output)).strip()


def tidied(masked: Masked, output: str) -> str:
    """Moves the spaces that a model puts just inside a pair to its outside."""
    if not _SPACE_AFTER_OPENING.search(masked.text):
        output = _SPACE_AFTER_OPENING.sub(r" \1", output)
    if not _SPACE_BEFORE_CLOSING.search(masked.text):
        output = _SPACE_BEFORE_CLOSING.sub(r"\1 ", output)
    return output.strip()


def are_misplaced(masked: Masked, reading: Reading, were_forced: bool) -> bool:
    """Whether tags that are all there nest otherwise than in the source, or hold other words.

    A grammar may have forced a tag on the model after its last word, far from where it belongs.
    """
    before = [TagSpan(*each.span, tag) for each in masked.stand_ins if (tag := each.tag)]
    after = [TagSpan(start, end, tag) for start, end, each in reading.found if (tag := each.tag)]
    if not before or len(after) < len(before):
        return False
    if _structure(after) != _structure(before) or _has_crossed_a_tag(masked, reading):
        return True
    old, new = _places(masked.text, before), _places(reading.text, after)
    pairs = [pair for pair in partners(before).items() if pair[0].role is Role.OPEN]
    if not all(_is_alike(old[end] - old[start], new[end] - new[start]) for start, end in pairs):
        return True
    old_length, new_length = _letters(masked.text), _letters(reading.text)
    cuts = [0, *(place for tag, place in new.items() if tag.role is Role.CUT), new_length]
    if len(set(cuts)) < len(cuts):  # A subtitle would be empty.
        return True
    moves = (abs(old[tag] / old_length - new[tag] / new_length) for tag in old)
    return were_forced and max(moves) > _FARTHEST_FORCED_MOVE


def _spellings(tags: Sequence[Tag], pairs: Mapping[Tag, Tag]) -> dict[Tag, str]:
    spellings: dict[Tag, str] = {}
    numbers = count(1)
    for tag in tags:
        if tag.role is Role.OPEN and pairs.get(tag) in tags:
            number = next(numbers)
            spellings[tag], spellings[pairs[tag]] = f"<b{number}>", f"</b{number}>"
        elif isinstance(tag, Protected) and tag.role is Role.POINT and not tag.name:
            spellings[tag] = str(tag)  # An emoji.
        elif tag not in spellings:
            spellings[tag] = f"<x{next(numbers)}/>"
    return spellings


def _structure(tag_spans: Sequence[TagSpan]) -> object:
    """Which tags pair up, what each lies in, and the order of those that stand alone."""
    tags, pairs = [each.tag for each in tag_spans], partners(tag_spans)
    return pairs, parents(tags), [tag for tag in tags if tag not in pairs]


def _has_crossed_a_tag(masked: Masked, reading: Reading) -> bool:
    """Whether a placeholder has moved into a pair of tags, or out of one."""
    if reading.lost or reading.reordered:  # These are faults of their own.
        return False
    said = [piece for each in masked.stand_ins for piece in each.pieces]
    written = [piece for each in reading.found for piece in each.stand_in.pieces]
    return nesting(written) != nesting(said)


def _places(text: str, tag_spans: Sequence[TagSpan]) -> dict[Tag, int]:
    """How many letters come before each tag."""
    return {each.tag: _letters(text[: each.start]) for each in tag_spans}


def _letters(text: str) -> int:
    return spelt_length("".join(filter(str.isalnum, SPELLING.sub("", text))))


def _is_alike(old: int, new: int) -> bool:
    if not (old and new):
        return old == new
    return max(old, new) <= _MOST_GROWTH * min(old, new) + _SPARE_LETTERS
