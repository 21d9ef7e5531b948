import random
import re

import pytest
from dragoman.text.sentences import cut, joint, split_sentences

ALPHABET = [*'ab 語。.!?,;"()*\n\r\t\u2028\u0301\xa0\0', "Dr. ", "The end. ", "🎉", "  "]


def random_texts(count):
    generator = random.Random(0)
    return ["".join(generator.choices(ALPHABET, k=generator.randrange(60))) for _ in range(count)]


@pytest.mark.parametrize(
    ("language", "sentences", "gap"),
    [
        ("en", ["Hi Tom.", "The ferry is late.", "Dr. Roy paid 3.50 for tea.", "Call me!"], " "),
        ("en", ["**Hi there.**", "It is open.", "Go home.)", "Now."], " "),
        ("zh", ["下雨了。", "我们回家吧。"], ""),
        ("hi", ["बारिश हो रही है।", "घर चलो।"], " "),
        (None, ["no stop here", "nor here"], "\r\n\t"),
    ],
)
def test_text_is_cut_at_the_ends_of_sentences(language, sentences, gap):
    text = gap.join(sentences)
    assert [text[start:end] for start, end in split_sentences(text, language)] == sentences


def test_sentences_cover_all_but_whitespace():
    for text in random_texts(2000):
        sentences = [text[start:end] for start, end in split_sentences(text, "en")]
        assert "".join("".join(sentences).split()) == "".join(text.split())
        assert all(each and each == each.strip() and "\n" not in each for each in sentences)


def test_a_cut_loses_nothing_and_leaves_no_side_empty():
    for text in (text.strip() for text in random_texts(2000)):
        if len(text) > 1:
            (start, left_end), (right_start, end) = cut(text, 0, len(text))
            assert 0 == start < left_end <= right_start < end == len(text)
            assert not text[left_end:right_start].strip()


def test_a_cut_prefers_punctuation_to_the_very_middle():
    text = "one two three four; five six, seven eight nine ten eleven"
    assert text[: cut(text, 0, len(text))[0][1]] == "one two three four;"


@pytest.mark.parametrize(
    ("left", "gap", "expected"),
    [("It rains.", "", " "), ("下雨了。", " ", ""), ("下雨了。", "", ""), ("下雨了。", "\n", "\n")],
)
def test_the_space_between_sentences_follows_the_target_script(left, gap, expected):
    assert joint("下雨了。", left, gap) == expected


def test_whitespace_survives_translation(t5_small):
    text = "  The house is red.  Thank you.\r\n\r\n\tGood night.\n"
    result = t5_small.translate(text)
    assert re.fullmatch(r"  Das Haus ist rot\.  \w.*\.\r\n\r\n\tGute Nacht\.\n", result.text)
    assert [text[each.start : each.end] for each in result.segments] == [
        "The house is red.",
        "Thank you.",
        "Good night.",
    ]


@pytest.mark.parametrize("name", ["marian", "t5", "nllb"])
@pytest.mark.parametrize("text", ["red boats and " * 600 + "ticket 90817", "e" * 5000])
def test_a_sentence_of_any_length_reaches_the_model_whole(exact, name, text):
    result = exact(name).translate(text, max_tokens=2, beam_size=1)
    assert "".join(each.source for each in result.segments).replace(" ", "") == text.replace(
        " ", ""
    )
    assert max(len(each.source_tokens) for each in result.segments) <= 200
