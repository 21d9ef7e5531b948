"""A text and its sentences, on their way through the model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dragoman.text.markup import Piece, Role, Tag, parents, text_of
from dragoman.text.sentences import Span, joint
from dragoman.text.spans import Protected
from dragoman.text.warnings import WarningKind
from dragoman.translation import assembly
from dragoman.translation.assembly import Part, Problem
from dragoman.translation.engine import Output, Request
from dragoman.translation.results import Segment, Translation
from dragoman.translation.safeguards.attachments import ungrouped
from dragoman.translation.safeguards.attention import Attention
from dragoman.translation.safeguards.batching import Ticket
from dragoman.translation.safeguards.layout import Layout
from dragoman.translation.safeguards.masking import Masked, Reading
from dragoman.translation.safeguards.placement import Placement
from dragoman.translation.safeguards.retries import Approach, Attempt
from dragoman.translation.safeguards.review import KEPT
from dragoman.translation.safeguards.split_words import SplitWord, split_again
from dragoman.translation.safeguards.writing import change_text
from dragoman.usage import Usage

_REWORDED = (
    WarningKind.UNKNOWN_TOKEN,
    "The model wanted a character that it cannot write, and was made to do without.",
)
_MISPLACED = (WarningKind.MARKUP, f"The tags and placeholders could not keep their places, {KEPT}")


class Query(NamedTuple):
    """A sentence as one approach puts it to the model."""

    approach: Approach
    masked: Masked
    text: str
    """What the model reads: the masked text, in its carrier if it has one."""
    request: Request


@dataclass(slots=True, eq=False)
class Sentence:
    """One segment of a text, with its attempts so far and in the end its translation."""

    layout: Layout
    span: Span
    core: Span
    """The part that is translated. The rest of `span` is copied."""
    source: list[Piece]
    styles: Sequence[Callable[[str], str]] = ()
    """What is done to the model's words afterwards."""
    split_words: Sequence[SplitWord] = ()
    first_query: Query | None = None
    """None if there is nothing to translate."""
    prefix: str = ""
    """The caller's start for the translation."""
    given: str = ""
    """How the translation must start: the caller's prefix, or what a stream has sent."""
    is_streamed: bool = False
    """Whether a stream has sent some of the translation."""
    is_cancelled: bool = False
    running: list[tuple[Query, Ticket]] = field(default_factory=list)
    rounds: int = 0
    """How often it has been reviewed."""
    tried: list[Approach] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    usages: list[Usage] = field(default_factory=list)
    best: Attempt = field(init=False)
    pieces: list[Piece] = field(init=False)
    part: Part = field(init=False)

    @classmethod
    def cancelled(cls, layout: Layout) -> Sentence:
        """A whole text, which a cancel left untranslated."""
        whole = 0, len(layout.text)
        return cls(layout, whole, whole, [], is_cancelled=True)

    def abandon(self) -> None:
        """Leaves untranslated a sentence whose call was cancelled before it was submitted."""
        self.first_query = None
        self.is_cancelled = True

    @property
    def is_finished(self) -> bool:
        return hasattr(self, "part")

    def is_answered(self) -> bool:
        """Whether it can be reviewed without waiting for the model."""
        return all(ticket.group.is_done() for _, ticket in self.running)

    def placements(
        self, attention_of: Callable[[Output, str, str], Attention | None]
    ) -> list[Placement]:
        """For the best output, and for each of its alternatives. Empty if there are no tags."""
        masked, best = self.best.masked, self.best.output
        if not (masked.anchors or masked.stand_ins):
            return []
        placements = []
        for output, reading in zip([best, *best.alternatives], self._readings(), strict=True):
            attention = attention_of(output, masked.text, reading.text)
            placements.append(Placement(masked, reading, self.layout.partners, attention))
        return placements

    def finish(self, placements: Sequence[Placement] = ()) -> None:
        """Sets `pieces` and `part` from the best attempt."""
        best = self.best
        output, problems = best.output, best.review.problems
        if best.approach.remedy.bans_unknown and not output.has_unknown:
            problems = [*problems, _REWORDED]
        text = best.review.reading.text
        self.pieces = [text]
        if problems or placements or self.styles or self.core != self.span:
            output, problems = self._compose(placements, problems)
        elif text != output.text:
            output = replace(output, text=text)
        segment, of_decoding, _ = assembly.finish(self.layout.text, self.span, output)
        usage = assembly.one_after_another(self.usages) if self.usages[1:] else self.usages[0]
        self.part = Part(segment, of_decoding + problems, usage)

    def forget_attempts(self) -> None:
        """Spares the garbage collector the objects that a finished sentence no longer needs."""
        del self.first_query, self.running, self.tried, self.attempts, self.usages, self.best

    def pass_through(self) -> None:
        """Finishes a sentence that has nothing to translate."""
        if self.is_cancelled:
            self.pieces = []
            self.part = assembly.unfinished(self.layout.text, *self.span)
            return
        start, end = self.span
        self.pieces = self.layout.pieces(start, end)
        segment = Segment(self.layout.text[start:end], start, end, text_of(self.pieces))
        self.part = Part(segment, list(_unread(self.pieces, names=True)), Usage())

    def _readings(self) -> list[Reading]:
        others = [self.best.masked.read(each.text) for each in self.best.output.alternatives]
        return [self.best.review.reading, *others]

    def _compose(
        self, placements: Sequence[Placement], problems: list[Problem]
    ) -> tuple[Output, list[Problem]]:
        """Sets `pieces`, and returns the output with its final texts and all its problems."""
        output = self.best.output
        original = self.layout.pieces(*self.core)
        texts = [split_again(each.pieces(), self.split_words) for each in placements]
        texts = texts or [[reading.text] for reading in self._readings()]
        for style in self.styles:
            texts = [change_text(pieces, style) for pieces in texts]
        if not self.best.review.is_usable:
            texts[0] = original
            problems = [each for each in problems if each[1].endswith(KEPT)]
        elif placements and nesting(texts[0]) != nesting(original):
            texts[0] = original
            problems = [_MISPLACED]
        else:
            empty = [tag for each in placements[:1] for tag in each.failed if str(tag)]
            problems = [*problems, *map(_empty_pair, empty), *_unread(self.source, names=False)]
            problems += (_shrunk_phrase(held) for each in placements[:1] for held in each.shrunk)
        before = self.layout.pieces(self.span[0], self.core[0])
        after = self.layout.pieces(self.core[1], self.span[1])
        self.pieces, *others = ([*before, *pieces, *after] for pieces in texts)
        alternatives = [
            replace(alternative, text=text_of(_in_order(pieces, [*before, *original, *after])))
            for alternative, pieces in zip(output.alternatives, others, strict=True)
        ]
        return replace(output, text=text_of(self.pieces), alternatives=alternatives), problems


@dataclass(slots=True)
class Passage:
    """A text and its sentences."""

    layout: Layout
    sentences: list[Sentence]

    @property
    def is_finished(self) -> bool:
        return all(sentence.is_finished for sentence in self.sentences)

    def translation(self) -> Translation:
        return assembly.assemble(self.layout.text, [each.part for each in self.sentences])

    def pieces(self) -> list[Piece]:
        """The translation with its tags."""
        pieces: list[Piece] = []
        position, previous = 0, None
        for sentence in self.sentences:
            gap = self.layout.pieces(position, sentence.span[0])
            if previous is not None and not any(isinstance(piece, Tag) for piece in gap):
                gap = [joint(previous.source, previous.text, text_of(gap))]
            pieces += *gap, *sentence.pieces
            position, previous = sentence.span[1], sentence.part.segment
        pieces += self.layout.pieces(position, len(self.layout.text))
        return list(ungrouped(pieces))


def _unread(pieces: Sequence[Piece], *, names: bool) -> Iterator[Problem]:
    """Reports words that were carried over, though they wanted translating. Names seldom do."""
    kind = WarningKind.UNKNOWN_CHARACTERS
    carried = (str(each) for each in pieces if isinstance(each, Protected) and each.kind is kind)
    if words := [
        word for word in carried if word[0].isalpha() and (names or word[0].lower() == word[0])
    ]:
        yield kind, f"The model cannot read {' '.join(words)[:60]!r}, which was left as it is."


def _empty_pair(tag: Piece) -> Problem:
    return WarningKind.MARKUP, f"No words were found for {str(tag)[:60]!r}, so it is empty."


def nesting(pieces: Sequence[Piece]) -> object:
    """What a program relies on in plain text: how its tags nest, and which values come in order.

    A format checks its own tags, since it can do better than to keep the source.
    """
    tags = [
        piece
        for piece in ungrouped(pieces)
        if isinstance(piece, Protected) and piece.kind is WarningKind.PLACEHOLDER
    ]
    if not tags:
        return None
    nested = [tag for tag in tags if tag.role is not Role.POINT and not tag.readable]
    return parents(nested), list(filter(_is_ordered, tags))


def _is_ordered(piece: Piece) -> bool:
    return isinstance(piece, Protected) and piece.ordered


def _in_order(pieces: list[Piece], source: Sequence[Piece]) -> list[Piece]:
    """Gives the placeholders that take their values by position the order of the source."""
    ordered = filter(_is_ordered, source)
    return [next(ordered, piece) if _is_ordered(piece) else piece for piece in pieces]


def _shrunk_phrase(held: str) -> Problem:
    return WarningKind.INCOMPLETE, f"Hardly any words were found for {held[:60]!r}."
