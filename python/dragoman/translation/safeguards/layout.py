"""Where the sentences are, in a text that has tags in it."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain

from dragoman.text.lines import lines_of
from dragoman.text.markup import Piece, Role, Tag, TagSpan, between, partners
from dragoman.text.sentences import Span, cut, opens_sentence, split_sentences
from dragoman.text.spans import Protected
from dragoman.translation.safeguards.attachments import grouped, with_code_grouped

# Arrows, circled numbers, shapes, dingbats, and the private codes of Wingdings in office files.
_BULLETS = r"•‣⁃∙\u2190-\u21ff\u2460-\u27bf\u27f0-\u27ff\u2b00-\u2bff\uf020-\uf0ff"
_BULLET = re.compile(f"[{_BULLETS}]")
# Bullets and rules, which models drop or move.
_LEADING_ORNAMENT = re.compile(
    rf"(?:[-–—*＊·#>=~|{_BULLETS}]+\s+|>+|[-–{_BULLETS}](?=[A-Z])"
    r"|(?:\d{1,3}|[IVX]{1,5}|[A-Za-z])\)\s+)+"
)
_LIST_LABEL = re.compile(r"(?:[IVX]{1,5}|[A-Za-z])[.)]")  # A model takes "I." for the pronoun.
_TRAILING_ORNAMENTS = "*#=~|♪←→>"
_QUOTE_SIGNS = re.compile(r"(?:[ \t]*>)*[ \t]*")  # As a mail quotes another.
_NEW_BLOCK = re.compile(r"[-*•#]\s|--\s|\d+[.)]\s")
_MOST_TOUCHING_TAGS = 8
_LONGEST_INDENT = 200
_WORDS_THEN_CAPITAL = re.compile(r"(?<=\w) \w+\W*\0 +(\w)")


class Layout:
    """A text and its tags."""

    def __init__(
        self, text: str, tag_spans: list[TagSpan], join_lines: bool, context: str = ""
    ) -> None:
        self.text = text
        self.context = context
        """What the text's file says about it."""
        self.partners = partners(tag_spans) if tag_spans else {}
        if self.partners:
            tag_spans = with_code_grouped(text, tag_spans, self.partners)
            tag_spans = grouped(text, tag_spans, self.partners)
        self.tag_spans = [self._settle(tag_span) for tag_span in tag_spans]
        self._starts = [tag_span.start for tag_span in tag_spans]
        self._joined = _unwrapped(text) if join_lines else text
        # The text as the sentence splitter should see it, with every offset unchanged.
        self._lines = self._shape = self._joined.replace("\t", "\n")
        if tag_spans:
            self._shape = "".join(self._blanked())

    def sentences(self, language: str | None) -> list[Span]:
        shape = self._shape
        if self.partners and (end := self._run_in_heading(language)):
            shape = f"{shape[:end]}\n{shape[end + 1 :]}"
        return split_sentences(shape, language)

    def paragraphs(self, language: str | None, longest: int, most_tags: int) -> list[Span]:
        """Runs of sentences within a line, each with at most so many characters and tags."""
        paragraphs: list[Span] = []
        for start, end in self.sentences(language):
            if paragraphs:
                first, last = paragraphs[-1]
                fits = end - first <= longest and len(self.tag_spans_in(first, end)) <= most_tags
                if fits and not self._shape[last:start].strip(" \u00a0\u3000"):
                    paragraphs[-1] = first, end
                    continue
            paragraphs.append((start, end))
        return paragraphs

    def halves(self, span: Span) -> list[Span]:
        """Divides a sentence, but never a tag."""
        left, right = cut(self._shape, *span)
        for tag_span in self.tag_spans_in(left[0], left[1])[-1:]:
            if tag_span.end > left[1]:
                place = tag_span.start if tag_span.start > span[0] else tag_span.end
                left, right = (span[0], place), (place, span[1])
        return [left, right]

    def core(self, span: Span) -> Span:
        """A sentence without its ornaments, and with the outlying halves of its pairs of tags."""
        start, end = span
        if _LIST_LABEL.fullmatch(self._shape, start, end) and self._starts_line(start):
            return end, end
        if ornament := _LEADING_ORNAMENT.match(self._shape, start, end):
            start = ornament.end()
        if self._shape[end - 1] in _TRAILING_ORNAMENTS:
            bare = self._shape[start:end].rstrip(_TRAILING_ORNAMENTS)
            is_star = self._shape[start + len(bare) : end] == "*" and bare[-1:].isalpha()
            if bare.endswith(" ") or is_star:  # A form marks a required field with a star.
                end = start + len(bare.rstrip())
        if not self.partners:
            return start, end
        first, last = self._indices(start, end)
        wanted = {self.partners.get(tag_span.tag) for tag_span in self.tag_spans[first:last]}
        for tag_span in self._adjoining(range(first - 1, -1, -1), start):
            start = tag_span.start if tag_span.tag in wanted else start
        for tag_span in self._adjoining(range(last, len(self.tag_spans)), end):
            end = tag_span.end if tag_span.tag in wanted else end
        return start, end

    def segments(self, sentences: Sequence[Span]) -> list[Span]:
        """Sentences, widened over the tags and emoji beside them."""
        edges = [list(span) for span in sentences]
        for index, (start, end) in enumerate(sentences):
            first, last = self._indices(start, end)
            for tag_span in self._adjoining(range(first - 1, -1, -1), start):
                if index and tag_span.start < edges[index - 1][1]:
                    break
                edges[index][0] = tag_span.start
            limit = sentences[index + 1][0] if index + 1 < len(sentences) else None
            for tag_span in self._adjoining(range(last, len(self.tag_spans)), end):
                if limit is not None and (tag_span.tag.role is Role.OPEN or tag_span.end > limit):
                    break
                edges[index][1] = tag_span.end
        return [(start, end) for start, end in edges]

    def lone_emoji(self, segments: Sequence[Span]) -> Iterator[Span]:
        """Those that have no sentence beside them."""
        edges = [0, *chain.from_iterable(segments), len(self.text)]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            yield from (
                tag_span[:2]
                for tag_span in self.tag_spans_in(start, end)
                if _is_emoji(tag_span.tag)
            )

    def tag_spans_in(self, start: int, end: int) -> list[TagSpan]:
        return self.tag_spans[slice(*self._indices(start, end))]

    def pieces(self, start: int, end: int) -> list[Piece]:
        if not self.tag_spans:
            return [self.text[start:end]] if start < end else []
        return list(between(self.text, self.tag_spans_in(start, end), start, end))

    def joined_pieces(self, start: int, end: int) -> list[Piece]:
        """As `pieces`, with spaces for the line ends and quotation signs of wrapped lines."""
        if not self.tag_spans:
            return [self._joined[start:end]] if start < end else []
        return list(between(self._joined, self.tag_spans_in(start, end), start, end))

    def _starts_line(self, position: int) -> bool:
        before = self._shape[max(position - _LONGEST_INDENT, 0) : position]
        return not before.rpartition("\n")[2].strip()

    def _indices(self, start: int, end: int) -> tuple[int, int]:
        """The range of `tag_spans` that start within a range of the text."""
        return bisect_left(self._starts, start), bisect_left(self._starts, end)

    def _adjoining(self, indices: range, position: int) -> Iterator[TagSpan]:
        """The tag spans that lead away from a position, with only spaces between them."""
        for index in indices:
            tag_span = self.tag_spans[index]
            gap = (
                slice(tag_span.end, position)
                if indices.step < 0
                else slice(position, tag_span.start)
            )
            if tag_span.tag.role in (Role.WORD, Role.BREAK) or self._lines[gap].strip(" "):
                return
            yield tag_span
            position = tag_span.start if indices.step < 0 else tag_span.end

    def _settle(self, tag_span: TagSpan) -> TagSpan:
        """In plain text, a lone `<name>` is a placeholder and no tag."""
        tag = tag_span.tag
        if isinstance(tag, Protected) and tag.role is Role.OPEN and tag not in self.partners:
            return tag_span._replace(tag=Protected(Role.WORD, tag.markup))
        return tag_span

    def _blanked(self) -> Iterator[str]:
        position = 0
        for index, (start, end, tag) in enumerate(self.tag_spans):
            yield self._shape[position:start]
            filler = "\n" if self._ends_an_item(index) else self._filler(start, end, tag)
            yield filler * (end - start)
            position = end
        yield self._shape[position:]

    def _run_in_heading(self, language: str | None) -> int | None:
        """The end of a heading with no full stop that starts the text: `<b>Size</b> The box is`.

        Read as a part of the sentence that follows, it would be dropped as a false start.
        """
        opening = self.tag_spans[0]
        if opening.tag.role is not Role.OPEN or self.text[: opening.start].strip():
            return None
        partner = self.partners.get(opening.tag)
        end = next((each.end for each in self.tag_spans if each.tag is partner), None)
        if end is None or not self._shape[:end].rstrip()[-1:].isalnum():
            return None
        following = len(self._shape) - len(self._shape[end:].lstrip(" "))
        return end if following > end and opens_sentence(self._shape, following, language) else None

    def _ends_an_item(self, index: int) -> bool:
        """Whether a tag parts two labels that a style sets apart: `<a>Home</a><a>About</a>`."""
        closing = self.tag_spans[index]
        if closing.tag.role is not Role.CLOSE:
            return False
        if not self.text[max(closing.start - 1, 0) : closing.start].islower():
            return False
        last = closing
        for following in self.tag_spans[index + 1 : index + _MOST_TOUCHING_TAGS]:
            if following.start == last.end:
                last = following
        return last.tag.role is Role.OPEN and self.text[last.end : last.end + 1].isupper()

    def _filler(self, start: int, end: int, tag: Tag) -> str:
        if _is_emoji(tag):
            # An emoji between some words and a capital serves as a full stop.
            around = f"{self.text[max(start - 40, 0) : start]}\0{self.text[end : end + 4]}"
            if (match := _WORDS_THEN_CAPITAL.search(around)) and match[1].isupper():
                return "\n"
        elif tag.role is Role.WORD and _BULLET.fullmatch(self.text, start, end):
            return self.text[start]  # One that the model cannot read is still an ornament.
        return {Role.WORD: "X", Role.BREAK: "\n"}.get(tag.role, " ")


def _unwrapped(text: str) -> str:
    """The text with spaces for each line end inside a paragraph, and for the indent after it."""
    parts: list[str] = []
    depth = None  # How deeply the line before is quoted, if it has words.
    for line in lines_of(text):
        body = _QUOTE_SIGNS.sub("", line, count=1)
        indent = line[: len(line) - len(body)]
        if body.strip() and indent.count(">") == depth and not _NEW_BLOCK.match(body):
            parts[-1] = parts[-1].rstrip().ljust(len(parts[-1]))
            line = body.rjust(len(line))
        parts.append(line)
        depth = indent.count(">") if body.strip() and body.strip() != "--" else None
    return "".join(parts)


def _is_emoji(tag: Tag) -> bool:
    return tag.role is Role.POINT and isinstance(tag, Protected) and not tag.name
