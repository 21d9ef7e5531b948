"""The model works while a document is read and written, and the result does not show it."""

import random

import pytest
from documents.archives import docx, epub, pack, rewritten, run, unpack
from dragoman import InputError
from dragoman.formats import read_document
from scripted_decoder import ScriptedCore

PAGE = "".join(
    f'<p>The dog {n} <img alt="A dog {n}"/> is <b>a big dog</b>.</p>'
    f"<p>{'A dog runs. ' * (n % 7)}</p>"
    for n in range(40)
)
BOOK = epub(PAGE)


def dogs(sentence):
    return sentence.replace("dog", "Hund")


def test_the_model_starts_before_the_file_is_read_to_its_end(t5_small, script):
    seen = script(dogs)
    parts = unpack(docx(*(run(f"The dog {n} runs.") for n in range(5))))
    parts["word/document.xml"] += b"<more>"
    with pytest.raises(InputError, match=r"word/document\.xml: line 1 is not well-formed"):
        t5_small.translate(pack(parts), format="docx")
    assert seen[0] == "The dog 0 runs."


def test_a_fault_of_the_call_is_not_blamed_on_the_part_that_is_read(t5_small, script):
    def refuse(sentence):
        raise InputError("The option is wrong.")

    script(refuse)
    with pytest.raises(InputError, match=r"^The option is wrong"):
        t5_small.translate(docx(*[run("The dog runs.")] * 5), format="docx")


@pytest.mark.parametrize("format", ["html", "epub"])
def test_the_order_of_the_models_answers_changes_nothing(t5_small, script, monkeypatch, format):
    script(dogs)
    results = []
    for seed in range(3):
        chance = random.Random(seed)
        monkeypatch.setattr(ScriptedCore, "delay", lambda _, chance=chance: chance.randrange(30))
        result = t5_small.translate(PAGE if format == "html" else BOOK, format=format)
        results.append((result.text, result.data, result.segments, result.warnings))
    assert results[0] == results[1] == results[2]
    text, data = results[0][:2]
    assert dogs(PAGE) in (unpack(data)["a/pé 1.xhtml"].decode() if data else text)


def test_only_a_finished_part_is_written_ahead():
    document = read_document(BOOK, "epub", "de", "en")
    *others, last = document.slots
    for slot in others:
        slot.fill(piece.upper() if isinstance(piece, str) else piece for piece in slot.source)
    assert [document.write_ahead() for _ in range(2)] == [True, False]
    last.fill(piece.upper() if isinstance(piece, str) else piece for piece in last.source)
    assert document.output() == rewritten(BOOK, "epub")
