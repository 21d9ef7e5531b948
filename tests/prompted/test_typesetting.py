"""A chat model's straight quotation marks and apostrophes take the target language's form."""

import re

import pytest
from dragoman import Translator
from scripted_decoder import kinds

SAID = '"We wait for the winter," he said.'


@pytest.mark.parametrize(
    ("target", "source", "written", "typeset"),
    [
        ("fr", SAID, '"On attend l\'hiver," dit-il.', "«~On attend l’hiver~», dit-il."),
        ("fr", SAID, '" On attend l\'hiver ", dit-il.', "«~On attend l’hiver~», dit-il."),
        ("de", SAID, '"Wir warten," sagte er.', "„Wir warten“, sagte er."),
        ("de-CH", SAID, '"Wir warten," sagte er.', "«Wir warten», sagte er."),
        ("cs", SAID, '"Čekáme na zimu," řekl.', "„Čekáme na zimu,“ řekl."),
        ("pt", SAID, '"Esperamos o inverno", disse.', '"Esperamos o inverno", disse.'),
        ("fr", 'It is over."', "C'est fini.\"", "C’est fini.~»"),
        ("fr", 'The "<b>ice</b>" age', 'L\'ère "<b1>glace</b1>"', "L’ère «~<b>glace</b>~»"),
        ("fr", "The <b>winter</b>", "L'<b1>hiver</b1>", "L’<b>hiver</b>"),
        ("fr", 'A 5" disk and a 3" one', 'Un disque de 5" et un de 3"', None),
        ("fr", 'Set mode="fast" here.', 'Mettez mode="fast" ici.', None),
        ("fr", "Choose 'fast' here.", "Choisissez 'rapide' ici.", None),
    ],
)
def test_marks_take_the_targets_form(chat_model, say, target, source, written, typeset):
    say(lambda _: written)
    result = Translator(chat_model, "en", target).translate(source)
    assert result.text == (typeset or written).replace("~", "\u00a0")


def test_terms_and_a_given_start_keep_their_marks(french, say):
    say(lambda _: "L'ami d'O'Brien vient aujourd'hui.")
    terms = {"glossary": {"today": "aujourd'hui"}, "keep": ["O'Brien"]}
    result = french.translate("The friend of O'Brien comes today.", **terms)
    assert (result.text, result.warnings) == ("L’ami d’O'Brien vient aujourd'hui.", [])

    say(lambda _: " vient ce soir.")
    result = french.translate("The friend comes tonight.", target_prefix="L'ami")
    assert result.text == "L'ami vient ce soir."


def test_a_copy_is_still_flagged(french, say):
    say(lambda asked: '"we don\'t go there"')
    assert "untranslated" in kinds(french.translate('"we don\'t go there"'))


@pytest.mark.parametrize(("code", "target"), [("fra", "fr"), ("deu", "de")])
def test_peoples_marks_come_back_also_in_a_stream(chat_model, say, data, code, target):
    sources, references = (
        (data / f"mt/{name}.txt").read_text().split("\n")[200:400] for name in ("eng", code)
    )
    quoting = [pair for pair in zip(sources, references, strict=True) if pair[0].count('"') == 2]
    translator = Translator(chat_model, "en", target)
    same = 0
    for source, reference in quoting:
        straight = re.sub(r"«\s?|\s?»|[„“”]", '"', reference).replace("’", "'")
        say(lambda asked, text=straight: text + '"' * bool(asked.grammar))
        text = translator.translate(source).text
        same += text.split() == reference.split()
        with translator.stream(source) as stream:
            pieces = list(stream)
        assert "".join(pieces) == stream.result.text
        assert stream.result.warnings or stream.result.text == text
    assert same >= 0.8 * len(quoting) > 10
