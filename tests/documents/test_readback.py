"""What all formats share: the check of what they wrote, limits, and cancelling."""

import pytest
from dragoman import InputError, Score, WarningKind
from dragoman._streams import Cancellation
from dragoman.formats import document, read_document
from dragoman.formats.document import Document, ReadingCancelledError
from dragoman.text.markup import Role, Tag
from dragoman.translation.engine import Engine
from dragoman.translation.safeguards.passage import Passage

OPEN, CLOSE = Tag(Role.OPEN, "<b>", "b"), Tag(Role.CLOSE, "</b>", "b")
CODE = Tag(Role.WORD, "<code>a</code>")


@pytest.mark.parametrize(
    ("source", "translation", "is_taken"),
    [
        ([OPEN, "a", CLOSE, CODE], [CODE, OPEN, "b", CLOSE], True),
        ([OPEN, "a", CLOSE, CODE], [OPEN, "b", CODE, CLOSE], False),
        ([OPEN, "a", CLOSE, CODE], [OPEN, "b", CLOSE], False),
        ([OPEN, "a", CLOSE, CODE], [OPEN, "b", CLOSE, CODE, CODE], False),
        ([OPEN, "a", CLOSE], [CLOSE, "b", OPEN], False),
        ([CODE, CLOSE, "a"], [CLOSE, "b", CODE], False),
    ],
)
def test_every_tag_keeps_its_parent(source, translation, is_taken):
    assert Document().slot(source).fill(translation) is is_taken


def test_a_passage_whose_tags_moved_is_translated_in_parts(t5_small, script, monkeypatch):
    script(lambda sentence: sentence.replace("dog", "Hund"))
    pieces = Passage.pieces

    def reversed_once(passage):
        monkeypatch.setattr(Passage, "pieces", pieces)
        return pieces(passage)[::-1]

    monkeypatch.setattr(Passage, "pieces", reversed_once)
    result = t5_small.translate("\n<p>My dog is <b>a big dog</b></p>", format="html")
    assert result.text == "\n<p>My Hund is <b>a big Hund</b></p>"
    assert [(each.kind, each.place.line) for each in result.warnings] == [(WarningKind.MARKUP, 2)]


def test_a_passage_that_cannot_be_written_keeps_its_source(t5_small, script):
    script(lambda sentence: sentence)
    text = '{{< figure caption="vault" >}}\n'
    result = t5_small.translate(text, format="markdown", glossary={"vault": '" onload="f()'})
    assert result.text == text
    assert [each.kind for each in result.warnings] == [WarningKind.MARKUP]


class CancelledLater(Cancellation):
    """Is cancelled once it has been asked so many times."""

    def __init__(self, questions):
        self._questions = questions

    @property
    def cancelled(self):
        self._questions -= 1
        return self._questions < 0


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("markdown", "| a |\n|-|\n" + "| 1 |\n" * 200),
        ("markdown", "1\n" * 200),
        ("markdown", "*1* " * 200),
        ("html", "<td>1" * 200),
        ("html", "<pre>" + "<b>1" * 200),
    ],
)
def test_reading_can_be_cancelled_where_it_finds_no_passage(format, text):
    with pytest.raises(ReadingCancelledError):
        read_document(text, format, None, cancellation=CancelledLater(100))


def test_a_cancelled_document_has_no_text(t5_small, script):
    cancellation = Cancellation()
    seen = script(lambda sentence: cancellation.cancel() or sentence)
    page = "".join(f"<p>Room {number}" for number in range(2000))
    (result,) = t5_small._task({"format": "html"}).translate([page], cancellation)
    assert (result.text, result.finish_reason) == ("", "cancelled")
    assert len(seen) < 1000


@pytest.mark.parametrize("part", ["Room {} is free. ", "room {} and ", "room<sup>{}</sup> "])
def test_one_huge_paragraph_can_be_cancelled(t5_small, script, part):
    cancellation = Cancellation()
    seen = script(lambda sentence: cancellation.cancel() or sentence)
    page = "".join(map(part.format, range(4000)))
    (result,) = t5_small._task({"format": "html"}).translate([page], cancellation)
    assert (result.text, result.finish_reason) == ("", "cancelled")
    assert len(seen) <= 16  # The first group.


def test_placing_tags_can_be_cancelled(t5_small, script, monkeypatch):
    cancellation = Cancellation()
    jobs = []

    def score(engine, sources, targets):
        cancellation.cancel()
        jobs.append(sources)
        return [Score(0.0)] * len(sources)

    script(lambda sentence: sentence.replace("big dog", "Hund"))
    monkeypatch.setattr(Engine, "start_scoring", score)
    page = "".join(f"A <b>big</b> dog <i>{n} big</i> dog<img> runs. " for n in range(300))
    (result,) = t5_small._task({"format": "html"}).translate([page], cancellation)
    assert (result.text, result.finish_reason) == ("", "cancelled")
    assert len(jobs) == 1


@pytest.mark.parametrize("format", ["html", "markdown"])
@pytest.mark.parametrize("text", ["<p>Room\n\n" * 300, "a" + "<b>" * 2000, "word " * 3000])
def test_a_document_past_a_limit_is_refused(monkeypatch, format, text):
    monkeypatch.setattr(document, "MAX_PARTS", 1000)
    monkeypatch.setattr(document, "MAX_TEXT", 10_000)
    with pytest.raises(InputError, match="divide it"):
        read_document(text, format, None)


def test_batches_that_end_out_of_order_keep_their_places(t5_small, script):
    """Only the first batch needs a retry, so the second overtakes it."""
    script(lambda sentence: "" if "Room 0 " in sentence else sentence.replace("Room", "Zimmer"))
    page = "".join(f"<p>Room {number} is free today.</p>\n" for number in range(200))
    result = t5_small.translate(page, format="html")
    assert result.text == page.replace("Room", "Zimmer").replace("Zimmer 0 ", "Room 0 ")
    assert [each.source for each in result.segments[:2]] == [
        "Room 0 is free today.",
        "Room 1 is free today.",
    ]
    assert 1 in {warning.place.line for warning in result.warnings}
