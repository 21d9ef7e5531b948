import json
from pathlib import Path

import pytest
import regex
from dragoman.translation.indic import LANGUAGES, postprocess, preprocess
from indic.corpus import TAGS, digest, lines

DIGESTS = json.loads(Path(__file__).with_name("digests.json").read_text())

# The toolkit takes these for web addresses, and so leaves them untranslated.
DOTTED_INDIC_WORD = regex.compile(
    r"[\p{Deva}\p{Taml}][\w-]*\.\w|\w\.[\w-]*[\p{Deva}\p{Taml}]",
)


def round_trip(text, tag):
    prepared = preprocess(text, tag)
    return postprocess(prepared.text, tag, prepared.placeholders)


@pytest.mark.parametrize("tag", TAGS)
def test_both_directions_equal_the_toolkit(data, tag):
    compared = 0
    for line, expected in zip(lines(data, tag), DIGESTS[tag].split(), strict=True):
        if not DOTTED_INDIC_WORD.search(line):
            assert digest(preprocess(line, tag).text, round_trip(line, tag)) == expected, line
            compared += 1
    assert compared > 940


def test_dotted_indic_words_reach_the_model():
    assert preprocess("डॉ.मनमोहन आए।", "hin_Deva") == ("डॉ . मनमोहन आए ।", ())


def test_placeholders_are_numbered_by_kind_and_then_by_position():
    text = "At 10:30:15 mail a@b.org or see x.org/a/ by 10:30:15, 12/03 #now"
    assert preprocess(text, "eng_Latn") == (
        "At < ID3 > mail < ID1 > or see < ID2 > by < ID3 > , < ID4 > < ID5 >",
        ("a@b.org", "x.org/a/", "10:30:15", "12/03", "#now"),
    )


@pytest.mark.parametrize(
    ("text", "tag"),
    [
        ("Either 12/03/2031 or 112/03/2031.", "eng_Latn"),
        ("Write <ID1> to a@b.org.", "eng_Latn"),
        ("दर 100%/250% है।", "hin_Deva"),
        ("यह @RAJ और @LATA है।", "hin_Deva"),
        ("दर 12/03, 14/05 है।", "hin_Deva"),
    ],
)
def test_protected_text_comes_back_whole(text, tag):
    assert round_trip(text, tag) == text


def test_a_protected_hashtag_keeps_its_script():
    assert postprocess("इतु < ID1 >", "tam_Taml", ["#भारत"]) == "இது #भारत"


@pytest.mark.parametrize(
    "damaged",
    ["< ID1 >", "[id 1]", "<ID1]", "[ आईडी 1 ]", "आई . डी . 1", "< ऐटि1 >", "آئی ڈی 1", "ᱟᱭᱰᱤ 1"],
)
def test_damaged_placeholders_are_restored(damaged):
    assert postprocess(f"यह {damaged} है", "hin_Deva", ["a@b.org"]) == "यह a@b.org है"


def test_placeholder_one_does_not_match_inside_ten():
    assert postprocess("आईडी 10 आईडी 1", "hin_Deva", list("abcdefghij")) == "j a"


def test_the_digits_of_every_script_become_ascii():
    assert preprocess("౧౦ ௨௩ ൪൫ ٦٧ ८९", "tel_Telu").text == "10 23 45 67 89"


def test_the_odia_letter_yya_is_composed():
    assert postprocess("\u092f\u093c", "ory_Orya") == "\u0b5f"


def test_targets_get_no_placeholders():
    assert preprocess("See x.org", "eng_Latn", protect=False) == ("See x.org", ())


@pytest.mark.parametrize("tag", LANGUAGES)
def test_every_tag_carries_an_address(tag):
    assert round_trip("(a@b.org)", tag) == "(a@b.org)"
