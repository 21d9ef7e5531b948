import io
import re

import pytest
import srt
import webvtt
from dragoman import InputError


def test_subrip_keeps_its_numbers_times_and_lines(published, sample):
    text = sample("film.srt")
    result = published.translate(text, format="srt").text
    before, after = list(srt.parse(text)), list(srt.parse(result))
    assert re.findall(r"\d+\n.*-->.*", result) == re.findall(r"\d+\n.*-->.*", text)
    assert [cue.content.count("\n") for cue in after] == [1, 1, 0, 0, 0]
    assert [a.content == b.content for a, b in zip(before, after, strict=True)] == [0, 0, 0, 0, 1]
    assert re.fullmatch(r"- \w.*\?\n- \w.*<i>\w.*\w</i>\.", after[1].content)
    assert re.match(r"\{\\an8\}.*(Bruder|irmão)", after[2].content)
    assert re.search(r"Mittag|12\.00 Uhr|meio-dia", after[3].content)


def test_a_sentence_is_translated_whole_across_lines_and_cues(t5_small, script, sample):
    seen = script(lambda sentence: f"Ja, {sentence}")
    t5_small.translate(sample("film.srt"), format="srt")
    assert seen[:4] == [
        "We left the keys inside.",
        "Where is the café?",
        "It’s behind the church.",
        "I told your brother that the boat would leave at noon.",
    ]


def test_no_cue_is_left_empty(t5_small, script, sample):
    script(lambda _: "Ja")
    cues = srt.parse(t5_small.translate(sample("film.srt"), format="srt").text)
    assert [bool(cue.content.strip()) for cue in cues] == [True] * 5


def test_webvtt_keeps_its_names_notes_and_styles(published, sample):
    text = sample("film.vtt")
    result = published.translate(text, format="vtt").text
    before, after = (webvtt.from_buffer(io.StringIO(each)) for each in (text, result))
    for old, new in zip(before, after, strict=True):
        assert (new.identifier, new.start, new.end, new.voice) == (
            old.identifier,
            old.start,
            old.end,
            old.voice,
        )
        assert new.text != old.text
    assert result.startswith(text[: text.index("We left")])
    assert not re.search("&(?!amp;)", result)


@pytest.mark.parametrize(
    ("format", "text", "message"),
    [
        ("srt", "Just some prose.\n", "line 1 comes before"),
        ("srt", "1\n00:00:01,000 --> 00:00:02,000\nHi\n\n2\n00:00:03,000 -> 4\nHo\n", "line 6"),
        ("vtt", "00:01.000 --> 00:02.000\nHi\n", "WEBVTT"),
    ],
)
def test_malformed_subtitles_are_refused(t5_small, format, text, message):
    with pytest.raises(InputError, match=message):
        t5_small.translate(text, format=format)


@pytest.mark.parametrize("arrow", ["-", "–>", "→", "->"])
def test_a_mistyped_arrow_does_not_make_text_of_a_timing_line(t5_small, arrow):
    text = f"1\n00:00:01,000 --> 00:00:02,000\nHi\n\n2\n00:00:03,000 {arrow} 00:00:04,000\nBye\n"
    with pytest.raises(InputError, match="line 6 is not a valid timing line"):
        t5_small.translate(text, format="srt")


@pytest.mark.parametrize(
    ("format", "start"),
    [
        ("vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\n\nsecond cue\n00:03.000 --> 00:04.000\n"),
        ("srt", "1\n00:00:01,000 --> 00:00:02,000\n\n\ufeff2\n00:00:03,000 --> 00:00:04,000\n"),
    ],
    ids=["after an empty cue", "after a byte order mark"],
)
def test_the_name_of_a_cue_is_not_text(t5_small, script, format, start):
    seen = script(lambda sentence: "Guten Tag")
    assert t5_small.translate(f"{start}Good day\n", format=format).text == f"{start}Guten Tag\n"
    assert seen == ["Good day"]


@pytest.mark.parametrize("cue", ["word\n" * 101, "word " * 2001], ids=["lines", "characters"])
def test_a_huge_cue_is_refused(t5_small, cue):
    with pytest.raises(InputError, match="more than 100 lines or 10,000 characters"):
        t5_small.translate(f"1\n00:00:01,000 --> 00:00:02,000\n{cue}", format="srt")


@pytest.mark.parametrize("seed", range(20))
def test_no_model_changes_the_cues_of_subrip(hostile_model, sample, seed):
    def structure(text):
        tags = sorted(re.findall(r"</?[a-z][^<>]*>|\{\\[^{}]*\}", text))
        return tags, [(cue.index, cue.start, cue.end, bool(cue.content)) for cue in srt.parse(text)]

    text = sample("film.srt")
    result = hostile_model(seed).translate(text, format="srt").text
    assert structure(result) == structure(text)
    assert result.count("\n\n") == text.count("\n\n")


@pytest.mark.parametrize("seed", range(20))
def test_no_model_changes_the_cues_of_webvtt(hostile_model, sample, seed):
    def structure(text):
        cues = webvtt.from_buffer(io.StringIO(text))
        tags = sorted(tag for cue in cues for tag in re.findall("<[^>]*>?", cue.raw_text))
        return tags, [(cue.identifier, cue.start, cue.end, cue.voice) for cue in cues]

    text = sample("film.vtt")
    assert structure(hostile_model(seed).translate(text, format="vtt").text) == structure(text)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_webvtt_states_the_target_language(t5_small, script, newline):
    script(lambda sentence: sentence.replace("dog", "Hund"))
    text = (
        "WEBVTT\nKind: captions\nLanguage: {0}\n\nNOTE\nLanguage: en\n\n"
        "00:01.000 --> 00:02.000\n<lang.a {0}>A {1}</lang>, <lang nl>dog</lang>\n"
    ).replace("\n", newline)
    result = t5_small.translate(text.format("en-GB", "dog"), format="vtt")
    assert result.text == text.format("de", "Hund")


def test_a_time_of_day_is_text_and_a_warning_names_its_line(t5_small, script):
    script(lambda _: "")
    text = "1\n00:00:01,000 --> 00:00:02,000\n<i>We meet at\n10:30</i>\n"
    assert t5_small.translate(text, format="srt").warnings[0].place.line == 3
