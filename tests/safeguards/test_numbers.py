"""What counts as the same number in two languages."""

import random

import pytest
from dragoman.translation.safeguards import numbers
from scripted_decoder import kinds


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("1.5 million people", "150万人"),
        ("12,345 people", "1万2345人"),
        ("120 million", "1億2000万"),
        ("15 lakh", "1,5 Millionen"),
        ("$350,000", "350 mil dólares"),
        ("2.5 billion", "2.500 millones"),
        ("2031年3月9日", "March 9, 2031"),
        ("at 1 p.m.", "às 13h00"),
        ("um 20:00 Uhr", "at 8 p.m."),
        ("the 1990s", "os anos 90"),
        ("25 boats", "٢٥ قاربا"),
        ("It is -5 now", "Es sind −5"),
        ("$1,250.50", "1.250,50 $"),
        ("$1,250.50", "1 250,50 $"),
    ],
)
def test_another_way_to_write_a_number_is_no_change(source, output):
    assert numbers.missing(source, output) == []


@pytest.mark.parametrize(
    ("source", "output", "lost"),
    [
        ("1.5 million people", "15万人", "1.5"),
        ("2 billion", "20 bilhões", "2"),
        ("It is -5 now", "Es sind 5", "-5"),
        ("Version 3.5", "Version 5.3", "3.5"),
        ("$1,250.50", "1,250,50 $", "1,250.50"),
        ("2.000.300,5 kg", "2.000.300.5 kg", "2.000.300,5"),
        ("Page 90", "Seite 1990", "90"),
        ("2 dogs", "dois cães", "2"),
    ],
)
def test_another_value_is_a_change(source, output, lost):
    assert numbers.may_differ(source, output)
    assert numbers.missing(source, output) == [lost]


def test_no_number_changes_unflagged_whatever_the_model_does(t5_small, script):
    generator = random.Random(0)

    def garble(sentence):
        words = ["Boote" if word.isalpha() else word for word in sentence.split()]
        at = generator.randrange(len(words))
        words[at] = generator.choice(["", "7", words[at][::-1], words[at] + "0", words[at]])
        return " ".join(
            f"{word}{'x' * index}" if word == "Boote" else word for index, word in enumerate(words)
        )

    script(garble)
    texts = [
        f"Take {generator.randrange(11, 999)} of {generator.randrange(2, 99)} boats"
        for _ in range(60)
    ]
    for text, result in zip(texts, t5_small.translate(texts), strict=True):
        wanted = sorted(int(word) for word in text.split() if word.isdigit())
        written = sorted(int(word) for word in result.text.split() if word.isdigit())
        assert written == wanted, (text, result.text, kinds(result))
