import re

import pytest
from scripted_decoder import kinds


@pytest.mark.parametrize("text", ["Pending", "unless", "ok ok ok ok", "zq zq zq"])
def test_short_inputs_do_not_loop_unnoticed(published, text):
    result = published.translate(text)
    (segment,) = result.segments
    assert len(segment.tokens) <= 3 * len(segment.source_tokens) + 10
    allowed = len(text.split()) + 1
    loop = re.search(rf"(?i)\b(\w+(?: \w+)*?)(?:\W+\1\b){{{allowed + 1}}}", result.text)
    assert not loop or "repetition" in kinds(result)


def test_a_repetition_that_the_source_has_is_no_loop(published):
    assert published.translate("It is very, very cold.").warnings == []


def test_a_loop_is_tried_again(t5_small, script):
    answers = iter(["Offen offen offen offen", "Offen"])
    script(lambda _: next(answers))
    assert t5_small.translate("Pending", strict=True).text == "Offen"


@pytest.mark.parametrize("said", ["es ist " * 3, "Nein, nein, nein, nein!", "es ist " * 100])
def test_a_loop_that_stays_is_flagged(t5_small, script, said):
    seen = script(lambda _: said)
    assert "repetition" in kinds(t5_small.translate("It is pending."))
    assert len(seen) == 3


def test_capitals_give_the_same_words_in_capitals(published):
    loud, calm = published.translate(
        ["WHERE IS THE NEAREST STATION?", "Where is the nearest station?"]
    )
    assert loud.text.casefold() == calm.text.casefold()
    assert loud.text.isupper()


def test_abbreviations_and_placeholders_keep_their_case(t5_small, script):
    seen = script(lambda sentence: sentence)
    texts = ["He joined NATO.", "USA", "NOW I SEE {user}"]
    assert list(map(str, t5_small.translate(texts))) == texts
    assert seen[:2] == texts[:2]
    assert seen[2].startswith("Now I see ")
