"""Tags inside a word or against one: formulas, footnotes, initials and a word processor's runs."""

import random
import re

import pytest
from dragoman import Translator


def lengthen_words(sentence):
    """A translation that changes every word of three or more small letters, and nothing else."""
    return re.sub(r"\b(\w?[a-z]{3,})\b", r"\1en", sentence)


@pytest.mark.parametrize("format", ["text", "html", "markdown"])
@pytest.mark.parametrize(
    "formula",
    [
        "10<sup>6</sup>",
        "10<sup>-6</sup>",
        "H<sub>2</sub>O",
        "x<sup>n+1</sup>",
        "log<sub>2</sub>",
        "<sup>14</sup>C",
        "<sup>1</sup>/<sub>2</sub>",
        "<b>1</b>,000",
        "5.<small>99</small>",
        "1<b>0</b>0",
        "<i>10</i><b>20</b>",
    ],
)
def test_a_formula_comes_out_as_it_went_in(bergamot, formula, format):
    result = bergamot.translate(f"We have {formula} in the house.", format=format, strict=True)
    assert f" {formula} " in result.text
    assert "casa" in result.text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('Smith<sup><a href="#n">1</a></sup> wrote it.', 'Smith<sup><a href="#n">1</a></sup> '),
        ('Smith<a href="#n">1</a> wrote it.', 'Smith<a href="#n">1</a> '),
        ("The dog<sup>1</sup> is big.<sup>2</sup> It runs.", "grande.<sup>2</sup> "),
        ("<b>Price</b><code>10</code>", "<b>Preço</b><code>10</code>"),
        ("<b>Price</b>10", "<b>Preço</b>10"),
        ("<b>W</b>elcome to the house.", "<b>B</b>em-vindo"),
        ("Use Java<b>Script</b> here.", "Java<b>Script</b>"),
        ("<i>Price</i><b>Contact</b>", "<i>Preço</i><b>Conta"),
        ("<span>The ho</span><span>use is big.</span>", "casa"),
        ("The <b>big</b><i>house</i> is here.", "<i>casa</i>"),
    ],
)
def test_a_tag_against_a_word_keeps_its_text_and_place(bergamot, source, expected):
    assert expected in bergamot.translate(source, format="html", strict=True).text


def test_a_placeholder_against_a_word_does_not_hide_it(t5_small, script):
    script(lambda sentence: sentence.replace(" sign up ", " anmelden "))
    result = t5_small.translate("Bitte %(link)ssign up%(end)s.")
    assert result.text == "Bitte %(link)sanmelden%(end)s."


def test_runs_cut_anywhere_change_no_word_and_no_number(t5_small, script):
    script(lengthen_words)
    generator = random.Random(0)
    sentence = "The harbour holds 1,250 boats and 37 ferries."
    pages = []
    for _ in range(25):
        cuts = sorted(generator.sample(range(1, len(sentence)), generator.randint(1, 6)))
        runs = zip([0, *cuts], [*cuts, len(sentence)], strict=True)
        pages.append("".join(f"<span>{sentence[start:end]}</span>" for start, end in runs))
    for page, result in zip(pages, t5_small.translate(pages, format="html"), strict=True):
        assert re.sub("</?span>", "", result.text) == lengthen_words(sentence), page
        assert re.findall("<.*?>", result.text) == re.findall("<.*?>", page)


@pytest.mark.parametrize(
    ("format", "opening", "closing"),
    [("text", "**", "**"), ("markdown", "**", "**"), ("html", "<b><i>", "</i></b>")],
)
@pytest.mark.parametrize(
    ("first", "rest", "is_heading"),
    [
        ("Kernel directories", "If kernels use files, they are kept apart.", True),
        ("Size", "The box is big.", True),
        ("Make sure", "Python is installed.", False),
        ("Yesterday", "I went home.", False),
        ("Press", "A.", False),
    ],
)
def test_a_run_in_heading_is_translated_apart_from_its_sentence(
    t5_small, script, format, opening, closing, first, rest, is_heading
):
    seen = script(lambda sentence: sentence)
    source = f"{opening}{first}{closing} {rest}"
    result = t5_small.translate(source, format=format)
    assert result.text == source
    assert (f"{first} {rest}" in seen) != is_heading
    assert len(result.segments) == 1 + is_heading


def test_a_tagged_phrase_that_the_model_drops_is_flagged(bergamot_folder):
    source = (
        "**Kernel configuration directories** Kernels that use config files normally keep them in"
        " separate directories."
    )
    # It is a close choice, which each instruction set's rounding would make differently.
    with Translator(bergamot_folder, precision="float32") as translator:
        result = translator.translate(source, format="markdown")
    assert [each.kind.value for each in result.warnings] == ["incomplete"]
    assert "Kernel configuration directories" in result.warnings[0].message
