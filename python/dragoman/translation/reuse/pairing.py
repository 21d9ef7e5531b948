"""Finding the earlier translation of each passage of a source that has changed."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from dragoman.translation.reuse import diff
from dragoman.translation.reuse.earlier import Earlier
from dragoman.translation.reuse.passages import Passage, without_digest

_REACH = 10  # How many places a reworded message may have moved among other changed ones.
_LEAST_LIKENESS = 0.6  # As for msgmerge.


@dataclass(slots=True)
class Pairing:
    """Which earlier translation belongs to which passage."""

    same: dict[Passage, Earlier] = field(default_factory=dict)
    moved: set[Passage] = field(default_factory=set)
    outdated: dict[Passage, Earlier] = field(default_factory=dict)
    """The translation that stood in the place of a passage whose source has changed."""


def pair(
    passages: Sequence[Passage], current: Sequence[Earlier], everything: Sequence[Earlier]
) -> Pairing:
    """By key, by order, and then by source alone, which finds what was renamed or moved.

    `everything` is `current`, and the corrections that only the record has.
    """
    pairing = Pairing()
    by_key = {each.entry.key: each for each in current}
    by_key_and_source = {(each.entry.key, each.entry.source): each for each in everything[::-1]}
    for passage in passages:
        if passage.key is None:
            continue
        # The source is unknown of a translation whose key was gone before there was a record.
        of_unknown_source = by_key_and_source.get((passage.key, ""))
        earlier = by_key_and_source.get((passage.key, passage.source_digest), of_unknown_source)
        if earlier:
            pairing.same[passage] = earlier
        if passage.key in by_key and by_key[passage.key] is not earlier:
            pairing.outdated[passage] = by_key[passage.key]

    old = [each for each in current if each.entry.key is None]
    new = [each for each in passages if each.key is None]
    found = diff.matches([each.entry.source for each in old], [each.source_digest for each in new])
    pairing.same.update((new[j], old[i]) for i, j in found)
    for left, right in diff.gaps(found, len(old), len(new)):
        for i, j in zip(left, right, strict=False):
            pairing.outdated[new[j]] = old[i]

    taken = set(pairing.same.values())
    spare = defaultdict[str, deque[Earlier]](deque)
    for earlier in sorted(everything, key=lambda each: not each.is_protected):
        if earlier not in taken:
            spare[earlier.entry.source].append(earlier)
    for passage in passages:
        if passage not in pairing.same and (candidates := spare[passage.source_digest]):
            pairing.same[passage] = candidates.popleft()
            pairing.moved.add(passage)
    for passage, earlier in _reworded(passages, current, pairing.same):
        pairing.outdated.setdefault(passage, earlier)
    return pairing


def _reworded(
    passages: Sequence[Passage], current: Sequence[Earlier], same: dict[Passage, Earlier]
) -> Iterator[tuple[Passage, Earlier]]:
    """Where the source is the key, as in PO: new messages, and the like ones that they replace."""
    old = [each for each in current if each.entry.key is not None]
    new = [each for each in passages if each.key is not None]
    old_keys = [each.entry.key or "" for each in old]
    new_keys = [each.key or "" for each in new]
    gone = set(old_keys).difference(new_keys, (each.entry.key for each in same.values()))
    if not any(each.is_protected and each.entry.key in gone for each in old):
        return
    for left, right in diff.gaps(diff.matches(old_keys, new_keys), len(old), len(new)):
        for offset, j in enumerate(right):
            passage = new[j]
            if passage in same or not passage.is_named_by_source:
                continue
            near = left[max(offset - _REACH, 0) : offset + _REACH]
            candidates = {without_digest(old_keys[i]): i for i in near if old_keys[i] in gone}
            wanted = without_digest(new_keys[j])
            for key in get_close_matches(wanted, candidates, 1, _LEAST_LIKENESS):
                gone.remove(old_keys[candidates[key]])
                yield passage, old[candidates[key]]
