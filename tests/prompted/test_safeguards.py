"""What is done about the ways in which a chat model goes wrong."""

import random

import pytest
from dragoman import Translator, _native
from prompted.scripted_chat import in_turn
from scripted_decoder import kinds

SOURCE = "The harbour closes in winter because of the ice."
RIGHT = "Le port ferme en hiver à cause de la glace."


def accepts(asked, text):
    return _native.check_grammar(asked.grammar, text)


def test_a_paragraph_is_one_prompt_and_a_call_one_batch(french, chat_model, say):
    first, second = "The ferry is late. We wait for it.", "It rains."
    known = {first: "Le ferry est en retard. Nous l’attendons.", second: "Il pleut."}
    asked = say(lambda asked: f" {known[asked.text]}")
    result = french.translate(f"  {first}\r\n\r\n- {second}\n{second}\n")
    assert result.text == f"  {known[first]}\r\n\r\n- Il pleut.\nIl pleut.\n"
    assert [each.text for each in asked] == [first, second]
    assert chat_model._core.batch_sizes == [2]
    assert not result.warnings


def test_a_long_paragraph_is_cut_between_sentences(french, say):
    asked = say(lambda asked: asked.text.replace("train", "convoi"))
    sentences = [f"The train to platform {number} is late today." for number in range(60)]
    french.translate(" ".join(sentences))
    first_tries = [each.text for each in asked if not each.grammar and each.text.count(".") > 1]
    assert " ".join(first_tries) == " ".join(sentences)
    assert max(map(len, first_tries)) <= 320


@pytest.mark.parametrize(
    ("wrong", "kind"),
    [
        (f"Here is the translation:\n\n{RIGHT}", "commentary"),
        (f"Voici la traduction : {RIGHT}", "commentary"),
        (f"Sure! {RIGHT}", "commentary"),
        (f"{RIGHT}\n\nJ'ai gardé le ton.", "commentary"),
        (f"{RIGHT} (Note : un port.)", "commentary"),
        (f"{SOURCE} = {RIGHT}", "commentary"),
        ("I'm sorry, but I can't help with that.", "commentary"),
        ("Désolé, je ne peux pas traduire ce texte.", "commentary"),
        ("Der Hafen schließt im Winter wegen des Eises.", "language"),
        ("In the winter months the port has to be shut.", "language"),
        (SOURCE, "untranslated"),
        ("D'accord.", "incomplete"),
        ("", "empty"),
    ],
)
def test_what_is_no_translation_is_retried_and_then_flagged(chat_model, say, wrong, kind):
    french = Translator(chat_model, "en", "fr", prompt="tower-plus")
    asked = say(in_turn(wrong, f'{RIGHT}"'))
    result = french.translate(SOURCE)
    assert (result.text, result.warnings) == (RIGHT, [])
    assert asked[1].text == f'"{SOURCE}"'
    assert asked[1].prompt.endswith('assistant\n"')
    assert not accepts(asked[1], f"{RIGHT}\nNote")

    say(lambda _: wrong)
    result = french.translate(SOURCE)
    assert kind in kinds(result)
    assert "\n" not in result.text


def test_the_plain_prompt_has_the_text_in_the_models_turn_and_takes_one_line(french, say):
    asked = say(lambda _: f"{RIGHT}\n\nEnglish: Another text.")
    result = french.translate(SOURCE)
    assert (result.text, result.warnings) == (RIGHT, [])
    assert asked[0].prompt.endswith(f"assistant\nEnglish: {SOURCE}\nFrench:")
    assert "\n" in asked[0].decoding["stop"]


def test_the_source_stands_for_a_refusal(french, say):
    say(lambda _: "I'm sorry, but I can't help with that.")
    assert french.translate(SOURCE).text == SOURCE


@pytest.mark.parametrize(
    "answer", ["La capitale de la France est Paris.", "Quelle est la capitale ? C'est Paris."]
)
def test_an_answer_to_a_question_is_flagged(french, say, answer):
    say(lambda _: answer)
    assert kinds(french.translate("What is the capital of France?")) == ["commentary"]


@pytest.mark.parametrize("reply", [f"French: {RIGHT}", f'"{RIGHT}"', f"« {RIGHT} »\n"])
def test_a_label_or_quotation_marks_are_taken_off(french, say, reply):
    asked = say(lambda _: reply)
    result = french.translate(SOURCE)
    assert (result.text, result.warnings, len(asked)) == (RIGHT, [], 1)


@pytest.mark.parametrize(
    ("pair", "source", "right"),
    [
        ("fr en", "Désolé, je ne peux pas vous aider.", "Sorry, I cannot help you."),
        ("en fr", "Here is the translation: a poem.", "Voici la traduction : un poème."),
        ("en fr", "Sorry, I cannot translate it.", "Désolé, je ne peux pas le traduire."),
        ("en fr", '"We wait."', "« Nous attendons. »"),
        ("en ja", "Where is the nearest station?", "最寄りの駅はどこですか。"),
        ("en zh", SOURCE, "港口冬季因结冰而关闭。"),
    ],
)
def test_a_right_translation_that_looks_like_chat_passes(chat_model, say, pair, source, right):
    asked = say(lambda _: right)
    result = Translator(chat_model, *pair.split()).translate(source)
    assert (result.text, result.warnings, len(asked)) == (right, [], 1)


@pytest.mark.parametrize(("code", "target"), [("deu", "de"), ("hin", "hi"), ("zho-CN", "zh")])
def test_peoples_translations_are_seldom_taken_for_chat(chat_model, say, data, code, target):
    sources, references = (
        (data / f"mt/{name}.txt").read_text().split("\n")[:60] for name in ("eng", code)
    )
    translator = Translator(chat_model, "en", target)
    flagged = 0
    for source, reference in zip(sources, references, strict=True):
        say(lambda _, reference=reference: reference)
        found = kinds(translator.translate(source))
        flagged += bool({"commentary", "language", "incomplete", "length"}.intersection(found))
    assert flagged <= 2


def test_a_sentence_that_loses_a_clause_is_retried_and_then_flagged(french, say):
    source = "The harbour closes in winter because of the ice, the mayor told reporters."
    whole = "Le port ferme en hiver à cause de la glace, a dit le maire aux journalistes."
    say(in_turn(RIGHT, f'{whole}"'))
    result = french.translate(source)
    assert (result.text, result.warnings) == (whole, [])

    say(lambda _: RIGHT)
    assert kinds(french.translate(source)) == ["incomplete"]


def test_a_paragraph_that_loses_a_sentence_is_translated_by_sentences(french, say):
    second = "Nobody on the island can remember a colder year."
    known = {second: "Personne sur l’île ne se souvient d’une année plus froide."}
    say(lambda asked: known.get(asked.text, RIGHT))
    result = french.translate(f"{SOURCE}  {second}")
    assert (result.text, result.warnings) == (f"{RIGHT}  {known[second]}", [])
    assert result.usage.completion_tokens == len(f"{RIGHT}{RIGHT}{known[second]}".encode()) + 3


def test_tags_and_placeholders_move_with_their_words(french, say):
    asked = say(lambda _: "Cliquez sur le <b2> bouton </b2><b1>vert</b1> 🎉 de {v1}<x3/> ici.")
    source = '<p>Press the <i>green</i> <a href="/x">button</a> 🎉 of {app}<img src="a"> here.</p>'
    result = french.translate(source, format="html")
    assert asked[0].text == "Press the <b1>green</b1> <b2>button</b2> 🎉 of {v1}<x3/> here."
    assert result.text == (
        '<p>Cliquez sur le <a href="/x">bouton</a> <i>vert</i> 🎉 de {app}<img src="a"> ici.</p>'
    )
    assert not result.warnings


@pytest.mark.parametrize(
    "broken",
    [
        "Bonjour, ouvrez la <b1>porte</b1> rouge.",
        "Bonjour {v1}, ouvrez la porte rouge.",
        "Bonjour {v1}, ouvrez la </b1>porte<b1> rouge.",
        "Bonjour {v1}, ouvrez la <b1></b1>porte rouge.",
        "Bonjour {v1}, ouvrez la <b1>porte</b1> <b1>rouge</b1>.",
    ],
)
def test_a_grammar_enforces_on_the_retry_what_was_lost(french, say, broken):
    whole = "Bonjour {v1}, ouvrez la <b1>porte</b1> rouge."
    asked = say(in_turn(broken, whole))
    result = french.translate("Hello {name}, open the red <em>door</em> now.")
    assert result.text == "Bonjour {name}, ouvrez la <em>porte</em> rouge."
    assert not result.warnings
    assert asked[0].grammar is None
    assert accepts(asked[1], whole)
    assert not accepts(asked[1], broken)


@pytest.mark.parametrize(
    ("first", "tries"),
    [
        ("Londres est une grande ville du sud.", 2),
        ("Londres est une </b1> grande ville du sud.", 2),
        ("Londres est une grande ville du sud de 12 rues.", 3),
    ],
)
def test_tags_that_the_grammar_forced_to_the_end_are_placed_by_scores(french, say, first, tries):
    right = "Londres est une grande ville du sud."
    asked = say(in_turn(first, f"{right} <b1>Voilà.</b1>", right))
    result = french.translate("<b>London</b> is a large town in the south.")
    assert len(asked) == tries
    assert result.text.count("<b>") == result.text.count("</b>") == 1
    assert result.text.replace("<b>", "").replace("</b>", "") == right
    assert not result.warnings


@pytest.mark.parametrize(
    ("source", "crossed", "right"),
    [
        ("The <b>city of</b> %s is old.", "La ville <b1>de {v1}</b1>", "La <b1>ville de</b1> {v1}"),
        ("The <b>city of %s</b> is old.", "La <b1>ville de</b1> {v1}", "La <b1>ville de {v1}</b1>"),
    ],
)
def test_a_placeholder_that_crosses_a_tag_is_retried(french, say, source, crossed, right):
    say(in_turn(f"{crossed} est vieille.", f"{right} est vieille."))
    result = french.translate(source)
    assert result.text == f"{right} est vieille.".replace("b1", "b").replace("{v1}", "%s")
    assert not result.warnings


def test_a_copied_abbreviation_is_no_further_sentence(french, say):
    say(in_turn("Il vit à St. Martin depuis mai.", "{v1} vit à St. Martin depuis mai."))
    result = french.translate("{name} has lived in St. Martin since May.")
    assert (result.text, result.warnings) == ("{name} vit à St. Martin depuis mai.", [])


def test_terms_are_listed_and_then_enforced(french, say):
    wrong, right = "La voûte de Loutre Bleue est vide.", "Le coffre de Blue Otter est vide."
    asked = say(in_turn(wrong, right))
    terms = {"glossary": {"vault": "coffre", "door": "porte"}, "keep": ["Blue Otter"]}
    result = french.translate("The vault of Blue Otter is empty.", **terms)
    assert (result.text, result.warnings) == (right, [])
    assert asked[0].text == "The vault of Blue Otter is empty."
    assert '"vault" as "coffre"' in asked[0].prompt
    assert "porte" not in asked[0].prompt
    assert accepts(asked[1], right)
    assert accepts(asked[1], "Blue Otter a un coffre vide.")
    assert not accepts(asked[1], wrong)
    assert not accepts(asked[1], "Le coffret de Blue Otter est vide.")


def test_a_changed_number_is_carried_over(french, say):
    say(lambda asked: "Il y a {v1} bateaux ici." if asked.grammar else "Il y a 71 bateaux ici.")
    assert french.translate("There are 17 boats here.").text == "Il y a 17 bateaux ici."


def test_a_number_that_the_grammar_forced_to_the_end_is_flagged(french, say):
    say(lambda asked: "Il y a des bateaux ici." + " Et {v1}." * bool(asked.grammar))
    result = french.translate("There are 17 boats here.")
    assert "17" in result.text
    assert kinds(result) == ["number"]


def test_a_loop_is_decoded_again_with_a_penalty(french, say):
    asked = say(in_turn("Le port " + "ferme " * 60, RIGHT))
    assert french.translate(SOURCE).text == RIGHT
    assert asked[1].decoding["frequency_penalty"] > 0


@pytest.mark.parametrize("seed", range(4))
def test_whatever_a_model_says_the_markup_survives(french, seed):
    """The model has random weights, and the grammars are the real ones."""
    generator = random.Random(seed)
    markup = ["{name}", "%s", "<b>old town</b>", "`code`", "https://a.example/b", "🎉", "*so*"]
    chosen = generator.sample(markup, 3)
    words = [*["we", "walk", "along", "the", "river"], *chosen]
    generator.shuffle(words)
    result = french.translate(f"Today {' '.join(words)} again.", max_tokens=40)
    for each in chosen:
        for part in ("<b>", "</b>") if "<b>" in each else ("*",) if "*" in each else (each,):
            assert part in result.text


def test_a_stream_sends_words_once_no_preamble_has_come(french, say):
    right = "Le port ferme en hiver à cause de la glace, et personne ne peut alors quitter l’île."
    source = "The harbour closes in winter because of the ice, and nobody can leave the island."
    say(lambda _: right)
    pieces = list(french.stream(source))
    assert "".join(pieces) == right
    assert len(pieces) > 4

    say(in_turn(f"Bien sûr, voici pour vous la traduction demandée : {right}", right))
    assert list(french.stream(source)) == [right]


def test_a_streams_pieces_add_up_when_the_model_goes_wrong_late(chat_model, say):
    french = Translator(chat_model, "en", "fr", prompt="tower-plus")
    say(lambda _: f"{RIGHT[:-1]} qui se forme sur la mer 25 fois.\nSorry, I cannot help more.")
    with french.stream(f"{SOURCE[:-1]} that forms on the open sea every year.") as stream:
        text = "".join(stream)
    assert text == stream.result.text
    assert "commentary" in kinds(stream.result)
