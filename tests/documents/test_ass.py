"""ASS subtitles, and the width of lines in any format of subtitles."""

import random
import re
import textwrap

import pysubs2
import pytest
from documents.copying import copied, reworded
from dragoman import InputError

HEAD = "[Script Info]\nTitle: dog\n\n[Events]\n"
HEAD += "Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"


def script_of(*texts):
    lines = (
        f"Dialogue: 0,0:00:{n:02}.00,0:00:{n + 1:02}.00,Default,dog,0,0,0,,{text}\n"
        for n, text in enumerate(texts)
    )
    return HEAD + "".join(lines)


def events(text, format="ass"):
    return pysubs2.SSAFile.from_string(text, format).events


def subtitle(format, text):
    if format == "ass":
        return script_of(text)
    cue = f"1\n00:00:01,000 --> 00:00:02,000\n{text}\n"
    return cue if format == "srt" else "WEBVTT\n\n" + cue.replace(",000", ".000")


def test_only_what_is_shown_as_text_is_translated():
    texts = {
        r"{\an8\fndog}A dog, {\i1}old{\i0} {a dog}": r"{\an8\fndog}A cat, {\i1}old{\i0} {a dog}",
        r"- A dog?\N- A\hdog.": r"- A cat?\N- A\hcat.",
        r"{\p1}m 0 0 dog{\p0}A dog": r"{\p1}m 0 0 dog{\p0}A cat",
        r"A very big old dog\N{\c&HFF&}Dog": r"A very big old cat\N{\c&HFF&}Dog",
    }
    text = script_of(*texts) + "Comment: 0,0:00:00.00,0:00:01.00,Default,,0,0,0,,dog\n"
    assert copied(text, "ass") == text
    assert [each.text for each in events(reworded(text, "ass", "cat"))] == [*texts.values(), "dog"]


def test_a_sentence_runs_on_only_in_one_voice(t5_small, script):
    seen = script(lambda sentence: sentence)
    t5_small.translate(
        script_of("The old dog", r"sleeps in\Nthe sun.", "A cat", r"{\an8}on a sign"), format="ass"
    )
    assert {"The old dog sleeps in the sun.", "A cat"} <= set(seen)


def test_karaoke_gets_a_warning(t5_small, script):
    script(lambda sentence: sentence)
    result = t5_small.translate(script_of(r"{\k10}Old {\k20}dog"), format="ass")
    assert "karaoke" in result.warnings[0].message


@pytest.mark.parametrize(
    ("text", "cause"), [("A dog", "Events"), (f"{HEAD}Dialogue: 0,dog\n", "line 6")]
)
def test_a_malformed_script_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        copied(text, "ass")


@pytest.mark.parametrize("seed", range(20))
def test_no_model_changes_times_or_overrides(hostile_model, seed):
    text = script_of(
        r"{\pos(1,2)}The {\c&HFF&}old {\fs9}dog", r"An {\i1}old{\i0} dog", r"sleeps in\Nthe sun."
    )
    result = hostile_model(seed).translate(text, format="ass").text
    before, after = events(text), events(result)
    assert [(e.start, e.end, e.name) for e in after] == [(e.start, e.end, e.name) for e in before]
    assert result.count("\n") == text.count("\n")
    assert re.findall(r"\{.*?\}|[{}]|\\[^N]", result) == re.findall(r"\{.*?\}", text)
    assert after[0].text.startswith(r"{\pos(1,2)}")


@pytest.mark.parametrize("format", ["srt", "vtt", "ass"])
def test_lines_keep_to_the_width_in_as_few_as_possible(format):
    generator = random.Random(0)
    for _ in range(100):
        words = ["x" * generator.randint(1, 12) for _ in range(generator.randint(1, 20))]
        width = generator.randint(12, 42)
        (event,) = events(
            copied(subtitle(format, " ".join(words)), format, line_width=width), format
        )
        lines = event.plaintext.split("\n")
        assert " ".join(lines).split() == words
        assert max(map(len, lines)) <= width
        assert len(lines) == len(textwrap.wrap(" ".join(words), width))


def test_tags_and_references_take_no_room():
    text = subtitle("vtt", "<i>Tom &amp; dog</i>")
    assert reworded(text, "vtt", "cat", line_width=9) == text.replace("dog", "cat")


@pytest.mark.parametrize(
    ("width", "warning"), [(13, None), (8, "needs 3 lines"), (4, "A word is longer")]
)
def test_a_cue_that_cannot_keep_to_two_lines_gets_a_warning(t5_small, script, width, warning):
    script(lambda _: "Der alte Hund schlief.")
    result = t5_small.translate(
        subtitle("srt", "The old dog slept."), format="srt", line_width=width
    )
    assert [warning in each.message for each in result.warnings] == [True] * bool(warning)


@pytest.mark.parametrize("format", ["ass", "srt", "vtt"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["Stop.", "The dog is in the garden, behind the old shed."],
            ["Stop.", "The cat is in the garden, behind the old shed."],
        ),
        (
            ["Is the dog in the garden? Look again!", "No."],
            ["Is the cat in the garden? Look again!", "No."],
        ),
        (["A dog is", "in the garden by the shed."], ["A cat is in the", "garden by the shed."]),
    ],
)
def test_a_line_end_between_sentences_stays_between_them(format, lines, expected):
    line_end = r"\N" if format == "ass" else "\n"
    result = reworded(subtitle(format, line_end.join(lines)), format, "cat")
    assert events(result, format)[0].plaintext.split("\n") == expected


def test_a_line_end_between_sentences_moves_to_save_a_line():
    text = subtitle("srt", "Stop.\nThe dog is in the garden, by the shed.")
    result = reworded(text, "srt", "cat", line_width=25)
    assert events(result, "srt")[0].plaintext == "Stop. The cat is in the\ngarden, by the shed."
