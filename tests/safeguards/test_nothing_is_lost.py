"""Sentences, lengths, white space, and text with nothing to translate."""

import random
import re

import pytest
from dragoman import InputError, TranslationError, Translator
from scripted_decoder import kinds


@pytest.mark.parametrize(
    ("text", "sources"),
    [
        (
            "Hi Tom. The ferry is late. Dr. Roy paid 3.50 for tea. Call me!",
            ["Hi Tom.", "The ferry is late.", "Dr. Roy paid 3.50 for tea.", "Call me!"],
        ),
        ("下雨了。我们回家吧。", ["下雨了。", "我们回家吧。"]),
        ("बारिश हो रही है। घर चलो।", ["बारिश हो रही है।", "घर चलो।"]),
    ],
)
def test_every_sentence_is_a_segment_with_a_translation(published, text, sources):
    segments = published.translate(text).segments
    assert [text[each.start : each.end] for each in segments] == sources
    assert all(each.text for each in segments)


def test_a_long_input_reaches_the_model_whole(t5_small, script):
    seen = script(lambda sentence: sentence.replace("red", "rot"))
    text = "red boats and " * 600 + "ticket 90817"
    result = t5_small.translate(text)
    assert result.text == text.replace("red", "rot")
    assert max(len(each.source_tokens) for each in result.segments) <= 200
    assert seen[-1].endswith("ticket 90817")


def test_output_that_meets_its_limit_is_flagged(published):
    text = "The old ferry " + "left the small harbour very late on Monday and " * 3
    assert "length" in kinds(published.translate(text, max_tokens=5))


def test_nothing_to_translate_passes_without_the_model(t5_small, script):
    seen = script(lambda _: "Gute Nacht.")
    idle = ["", "  ", "***", "?", "17", "🙂🙂", "{user}", "https://example.org/a", "%d/%d"]
    results = t5_small.translate([*idle, "Good night.", *idle], strict=True)
    assert list(map(str, results)) == [*idle, "Gute Nacht.", *idle]
    assert seen == ["Good night."]
    assert t5_small.translate([]) == []


def test_line_breaks_and_outer_white_space_are_identical(published):
    result = published.translate("  Good morning.\r\n\r\n\tGood night.\n")
    assert re.fullmatch(r"  \w+ \w+\.\r\n\r\n\t\w+ \w+\.\n", result.text)
    assert "Good" not in result.text


def test_bullets_and_tabs_stay(t5_small, script):
    seen = script(lambda _: "Milch")
    assert t5_small.translate("- Milk\n * Milk\tMilk ***").text == "- Milch\n * Milch\tMilch ***"
    assert seen == ["Milk"]


@pytest.mark.parametrize("bullet", ["➢ ", "✓ ", "■ ", "● ", "⇒ ", "① ", "\uf0e0 ", "\uf0e0", "□"])
def test_a_symbol_that_serves_as_a_bullet_stays_first(t5_small, script, bullet):
    seen = script(lambda _: "Frische Milch")
    assert t5_small.translate(f"{bullet}Fresh milk").text == f"{bullet}Frische Milch"
    assert seen == ["Fresh milk"]


def test_a_colon_after_a_question_mark_stays_with_it(t5_small, script):
    script(lambda sentence: sentence.replace("Unique", "Eindeutig"))
    assert t5_small.translate("Unique?:").text == "Eindeutig?:"


def test_wrapped_lines_are_joined_only_on_request(t5_small, script):
    seen = script(lambda _: "Ja.")
    text = "We left the\r\n  keys inside.\n\nCall\n- me\n"
    assert t5_small.translate(text).text == "Ja\r\n  Ja.\n\nJa\n- Ja\n"
    seen.clear()
    assert t5_small.translate(text, join_lines=True).text == "Ja.\n\nJa\n- Ja\n"
    assert seen == ["We left the keys inside.", "Call", "me"]


def test_repeated_sentences_are_translated_once(t5_small, script):
    seen = script(lambda sentence: sentence.replace("Hello", "Hallo"))
    results = t5_small.translate(["Hello {a}. Hello {b}.", "Hello %s."])
    assert list(map(str, results)) == ["Hallo {a}. Hallo {b}.", "Hallo %s."]
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("decoder", "kind"),
    [
        (lambda _: "", "empty"),
        (lambda _: ".", "empty"),
        (lambda sentence: sentence, "untranslated"),
        (lambda _: [316, 2, 5], "unknown_token"),
    ],
)
def test_a_failed_translation_is_flagged(t5_small, script, decoder, kind):
    script(decoder)
    text = "The harbour closes in winter."
    result = t5_small.translate(text)
    assert kinds(result) == [kind]
    assert result.warnings[0].segment is result.segments[0]
    assert result.segments[0].score == -0.5
    assert kind != "empty" or result.text == text
    for strictly in [
        lambda: t5_small.translate(["", text], strict=True),
        lambda: list(t5_small.translate_iter([text], strict=True)),
        lambda: list(t5_small.stream(text, strict=True)),
    ]:
        with pytest.raises(TranslationError, match="harbour") as raised:
            strictly()
        assert raised.value.result == result


def test_a_letter_that_the_model_cannot_write_is_avoided_and_flagged(t5_small):
    assert "ffnungszeiten" in t5_small.translate("Opening hours", raw=True).text.split()
    result = t5_small.translate("Opening hours")
    assert "öffnungszeiten" in result.text.lower()
    assert kinds(result) == ["unknown_token"]


def test_a_copy_from_beam_search_is_tried_again(t5_small, script):
    answers = iter(["The harbour is closed.", "Der Hafen ist zu."])
    script(lambda _: next(answers))
    assert t5_small.translate("The harbour is closed.", strict=True).text == "Der Hafen ist zu."


def test_a_dropped_clause_is_flagged(t5_small, script):
    script(lambda _: "Der Hafen schließt.")
    text = "The harbour closes in winter, so the boats that are left must be hauled onto the beach."
    assert kinds(t5_small.translate(text)) == ["incomplete"]


def test_raw_mode_has_no_safeguards(t5_small, script):
    seen = script(lambda _: "")
    result = t5_small.translate("17. One. Two.", raw=True)
    assert (result.text, result.warnings, seen) == ("", [], ["17. One. Two."])


@pytest.mark.parametrize(
    "options",
    [
        {"raw": True, "glossary": {"a": "b"}},
        {"raw": True, "format": "html"},
        {"format": "docx"},
        {"format": "html", "n_best": 2},
        {"glossary": ["a"]},
        {"glossary": {"": "b"}},
        {"glossary": {"a": 1}},
        {"keep": "Otter"},
        {"digits": "roman"},
    ],
)
def test_unusable_options_are_refused(t5_small, options):
    with pytest.raises(InputError):
        t5_small.translate("", **options)


KEPT = [
    "{user}",
    "%1$s",
    "🎉",
    "👩🏽‍🚀",
    "https://a.org/b?c=1&d",
    "<b>",
    "</b>",
    "<br>",
    "<ID1>",
    "鷹",
]
WORDS = ["the ", "Boat ", "X1 ", "is", "LATE ", ". ", ", ", "\n", "\t", " ", "- ", "(", '"', "12 "]


def test_whatever_the_model_says_protected_text_and_lines_survive(t5_small, script):
    generator = random.Random(0)

    def babble(sentence):
        words = [*sentence.split(), "Haus", "X1", "."]
        return " ".join(generator.choices(words, k=generator.randrange(8)))

    script(babble)
    texts = [
        " ".join(generator.choices(KEPT + WORDS * 2, k=generator.randrange(14))) for _ in range(150)
    ]
    for text, result in zip(texts, t5_small.translate(texts), strict=True):
        for kept in [*KEPT, "\n", "\t"]:
            assert result.text.count(kept) == text.count(kept), (text, result.text)
        covered = "".join(text[each.start : each.end] for each in result.segments)
        assert re.sub(r"\s|<br>|</?b>", "", covered) == re.sub(r"\s|<br>|</?b>", "", text)


@pytest.mark.parametrize(
    "text",
    ["We won 🎉 Hello {user}, the <b>green</b> boat is late. - GO HOME\n", "ok", "Pay 12,345 now."],
)
def test_a_stream_has_the_same_safeguards(t5_small, text):
    stream = t5_small.stream(text)
    assert "".join(stream) == stream.result.text == t5_small.translate(text).text


def test_a_plain_sentence_streams_word_by_word(t5_small):
    assert len(list(t5_small.stream("The harbour closes in the winter.", beam_size=1))) > 1


def test_a_chain_keeps_tags_and_terms(t5_small, script):
    script(lambda sentence: sentence.replace("Open", "Please open"))
    with Translator("google-t5/t5-small", source_prefix="translate English to French: ") as second:
        result = t5_small.then(second).translate(
            "<p>Open the <b>vault</b> for {user}.</p>", format="html", glossary={"vault": "A&B"}
        )
    assert re.fullmatch(r"<p>.*<b>A&amp;B</b> pour \{user\}\.</p>", result.text)


def test_a_sentence_that_t5_makes_up_is_flagged(t5_small, data):
    """Greedy search makes up sentences for these lines, which have none of their names."""
    lines = (data / "mt" / "eng.txt").read_text("utf-8").splitlines()
    starts = ("Officials released video", "Mike Coupe, the chief", "On Friday morning, LSU")
    sources = [next(line for line in lines if line.startswith(start)) for start in starts]
    results = t5_small.translate(sources, beam_size=1)
    assert ["unlikely"] in map(kinds, results)
    for result, name in zip(results, ["Simpson", "Coupe", "Wade"], strict=True):
        assert name in result.text
