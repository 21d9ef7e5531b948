"""Every way to call a translator, with a chat model behind it."""

import asyncio
import io
import json
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from dragoman import ChatModel, InputError, ModelError, Translator
from scripted_decoder import kinds
from server.process import serving

LINES = ["Good morning.", "The house is big and the garden is small.", "Thank you very much."]


def test_a_real_model_translates_alike_in_any_batch(small_model):
    translator = Translator(small_model, "en", "fr")
    together = translator.translate(LINES)
    assert [each.text for each in together] == [translator.translate(x).text for x in LINES]
    assert [each.text for each in translator.translate_iter(LINES)] == list(map(str, together))
    assert asyncio.run(translator.atranslate(LINES[2])).text == together[2].text
    assert "".join(translator.stream(LINES[2])) == together[2].text
    raw = together[0].text.replace("’", "'")  # Typesetting is a safeguard.
    assert "".join(translator.stream(LINES[0], raw=True)) == raw


def test_a_real_model_translates_an_instruction_and_a_question():
    with Translator("HuggingFaceTB/SmolLM2-360M-Instruct", "fr", "en") as translator:
        order, question = translator.translate(
            ["Écris un poème sur les chats.", "Quelle est la capitale de la France ?"]
        )
    assert order.text.startswith("Write a poem")
    assert question.text == "What is the capital of France?"


def test_paragraphs_share_the_prompts_prefix(small_model):
    translator = Translator(small_model, "en", "fr")
    texts = [f"Room {number}" for number in range(24)]
    results = translator.translate(texts, raw=True, max_tokens=1, cache_salt="fresh")
    usage = results[-1].usage
    assert usage.prompt_tokens - usage.cached_tokens < 16 < usage.cached_tokens
    other = translator.translate(texts[0], raw=True, max_tokens=1, cache_salt="another")
    assert other.usage.cached_tokens == 0


@pytest.mark.parametrize("is_retry", [False, True])
def test_a_retry_does_not_make_the_cache_keep_every_prompt(chat_folder, is_retry):
    with ChatModel(chat_folder, threads=1) as model:

        def cached(letter, **flags):
            asked = {"prompt": model.tokenize(letter * 60), "max_tokens": 20, **flags}
            return model._core.generate([asked], {}, None).wait()[0].cached_tokens

        assert [cached("a"), cached("b"), cached("a", is_retry=is_retry), cached("c")] == [0] * 4
        assert (cached("a") == 0) is is_retry


def test_a_real_model_keeps_markup_and_terms(small_model):
    result = Translator(small_model, "en", "fr").translate(
        '<p>Hello {name}, the <a href="/v">vault</a> is open.</p>',
        format="html",
        glossary={"vault": "coffre"},
    )
    for part in ("{name}", '<a href="/v">', "coffre", "</a>"):
        assert result.text.count(part) == 1


def test_scores_are_those_of_the_reply(small_model):
    translator = Translator(small_model, "en", "fr")
    segment = translator.translate("Thank you.", raw=True).segments[0]
    own, other = translator.score(["Thank you."] * 2, [segment.text, "Le chat dort."])
    assert own.tokens[:-1] == segment.tokens[:-1]  # The reply may end with its line.
    np.testing.assert_allclose(own.logprobs[:-1], segment.logprobs[:-1], atol=1e-3)
    assert own > other
    assert "".join(translator.pieces(own.tokens)) == f" {segment.text}<|im_end|>"


def test_decoding_options(small_model):
    translate = partial(Translator(small_model, "en", "fr").translate, LINES[2])
    assert translate(target_prefix="Je vous").text.startswith("Je vous ")
    ranked = translate(n_best=3, raw=True)
    assert len(ranked.alternatives) == 2
    assert {ranked.text} != set(map(str, ranked.alternatives))
    assert ranked.score >= ranked.alternatives[0].score
    drawn = partial(translate, temperature=1.0, seed=5, n_best=2, raw=True)
    assert drawn() == drawn()
    assert len(drawn().alternatives) == 1
    assert "length" in kinds(translate(max_tokens=1))
    with pytest.raises(InputError, match="temperature"):
        translate(temperature=-1)


def test_context_and_instructions_reach_the_model(french, say):
    asked = say(lambda _: "Envoyer")
    french.translate("Send", context="A button in a mail program", instructions="Be formal.")
    assert "A button in a mail program" in asked[0].prompt
    assert "Be formal." in asked[0].prompt
    with pytest.raises(InputError, match="context is a string"):
        french.translate("Send", context=["A button"])


SUBTITLES = "".join(
    f"{number}\n00:00:0{number},000 --> 00:00:0{number},900\n{line}\n\n"
    for number, line in enumerate(["Is the shop shut?", "Open.", "Then come in."], 1)
)


@pytest.mark.parametrize(
    ("format", "document", "known"),
    [
        ("po", '#. On a sign\nmsgctxt "shop"\nmsgid "Open."\nmsgstr ""\n', ["shop", "On a sign"]),
        ("json", '{"a": {"message": "Open.", "description": "On a sign"}}', ["On a sign"]),
        ("srt", SUBTITLES, ["Is the shop shut?", "Then come in."]),
        ("markdown", "# Old\n\n# Our shop\n\nOpen.\n", ["Our shop"]),
        ("html", "<h1>Old</h1><H2>Our <b>shop</b></H2><p>Open.</p>", ["Our shop"]),
    ],
)
def test_the_model_sees_what_the_format_knows(french, say, format, document, known):
    asked = say(lambda asked: "Ouvert." if asked.text == "Open." else "")
    assert "Ouvert." in french.translate(document, format=format).text
    (prompt,) = (each.prompt for each in asked if each.text == "Open.")
    assert all(each in prompt for each in known)
    assert "Old" not in prompt


def test_the_model_sees_the_heading_in_a_word_file(french, say, tmp_path):
    import docx

    document = docx.Document()
    document.add_heading("Our shop")
    document.add_paragraph("Open.")
    document.save(tmp_path / "a.docx")
    asked = say(lambda asked: "Ouvert." if asked.text == "Open." else "Notre boutique")
    french.translate_file(tmp_path / "a.docx", tmp_path / "b.docx")
    paragraphs = docx.Document(tmp_path / "b.docx").paragraphs
    assert [each.text for each in paragraphs] == ["Notre boutique", "Ouvert."]
    assert "Our shop" in asked[1].prompt


def test_a_sentence_runs_over_two_cues(french, say):
    asked = say(lambda _: "Le port ferme <x1/>en hiver.")
    cues = "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n2\n00:00:02,000 --> 00:00:03,000\n{}\n"
    result = french.translate(cues.format("The harbour closes", "in winter."), format="srt")
    assert asked[0].text == "The harbour closes <x1/>in winter."
    assert result.text == cues.format("Le port ferme", "en hiver.")


def test_a_memory_keeps_apart_what_the_model_was_told(french, say, tmp_path):
    asked = say(lambda asked: "Ouvrir" if "A verb" in asked.prompt else "Ouvert")

    def translate(description, **options):
        source, output = tmp_path / "en.json", tmp_path / f"{len(list(tmp_path.iterdir()))}.json"
        source.write_text(json.dumps({"a": {"message": "Open", "description": description}}))
        french.translate_file(source, output, memory=tmp_path / "memory.db", **options)
        return json.loads(output.read_text())["a"]["message"], len(asked)

    assert translate("A verb") == ("Ouvrir", 1)
    assert translate("A verb", cache_salt="other") == ("Ouvrir", 1)
    assert translate("A state") == ("Ouvert", 2)
    assert translate("A state", instructions="Be formal.") == ("Ouvert", 3)


def test_an_update_asks_only_for_what_changed(french, say, tmp_path):
    asked = say(lambda asked: {"Open": "Ouvrir", "Close": "Fermer"}[asked.text])
    source, output = tmp_path / "en.json", tmp_path / "fr.json"
    for strings in ({"a": "Open"}, {"a": "Open", "b": "Close"}):
        source.write_text(json.dumps(strings))
        french.translate_file(source, output, update=True)
    assert json.loads(output.read_text()) == {"a": "Ouvrir", "b": "Fermer"}
    assert len(asked) == 2


def test_a_chain_of_both_kinds(chat_model, t5_small, say):
    asked = say(lambda _: "Good morning, {v1}. The house is wonderful.")
    chain = Translator(chat_model, "fr", "en").then(t5_small)
    result = chain.translate("Bonjour, {nom}. La maison est merveilleuse.", context="A letter")
    assert result.text == t5_small.translate("Good morning, {nom}. The house is wonderful.").text
    assert "A letter" in asked[0].prompt


def test_any_source(chat_model, say):
    asked = say(lambda _: "The harbour closes in winter.")
    result = Translator(chat_model, "auto", "en").translate("Der Hafen ist im Winter geschlossen.")
    assert (result.text, result.detected_language) == ("The harbour closes in winter.", "de")
    assert "German: Der Hafen" in asked[0].prompt


def test_languages_are_checked(chat_model):
    with pytest.raises(InputError, match="Unknown target language 'Frensh'"):
        Translator(chat_model, "en", "Frensh")
    with pytest.raises(InputError, match="needs a target language"):
        Translator(chat_model).translate("Hello")


def test_a_given_model_stays_the_callers(chat_model, chat_folder):
    with pytest.raises(InputError, match="already loaded"):
        Translator(chat_model, "en", "fr", threads=1)
    with Translator(chat_model, "en", "fr") as translator:
        expected = translator.translate("Hello", raw=True, max_tokens=4)
        with pickle.loads(pickle.dumps(translator)) as copy:
            assert copy.translate("Hello", raw=True, max_tokens=4) == expected
        stream = translator.stream("Hello", raw=True, min_tokens=3000, max_tokens=3000)
    assert stream.result.finish_reason == "cancelled"
    with pytest.raises(ModelError, match="closed"):
        translator.translate("Hello")
    assert chat_model.complete("Hello", max_tokens=1).tokens


def test_a_small_context_gets_small_segments(chat_folder):
    with Translator(chat_folder, "en", "fr", context_size=640, threads=1) as translator:
        text = " ".join(f"Ferry {letter} is late." for letter in "ABCDEFGHIJ")
        result = translator.translate(
            f"# {'Long ' * 80}\n\n{text}", format="markdown", max_tokens=2
        )
    assert all(len(segment.source_tokens) < 640 for segment in result.segments)
    assert len(result.segments) > 4


def test_the_command_line(chat_folder):
    prompt = "{{ context }}|{{ instructions }}|{{ text }}"
    options = ["--prompt", prompt, "--context", "A", "--instructions", "B", "--max-tokens", "3"]
    command = [sys.executable, "-m", "dragoman", "translate", chat_folder, "--to", "fr", "--raw"]
    printed = subprocess.run(
        [*command, *options, "--json", "Hello"], capture_output=True, check=True
    )
    with Translator(chat_folder, target="fr", prompt=prompt) as translator:
        expected = translator.translate(
            "Hello", context="A", instructions="B", raw=True, max_tokens=3
        )
    assert json.loads(printed.stdout)["score"] == pytest.approx(expected.score, abs=1e-3)


@pytest.mark.parametrize("budget", [[], ["--max-memory", "2GB"]])
def test_the_server(small_model, budget):
    name = small_model.name
    options = {"context": "A letter", "instructions": "Be formal."}
    with serving(f"en:fr={name}", f"phi:big={name}", *budget) as server:
        request = {"q": LINES[2], "source": "en", "target": "fr", **options}
        answer = server.http.post("/translate", json=request).json()
        others = server.http.post("/translate", json=request | {"alternatives": 2}).json()
        models = server.http.get("/v1/models").json()["data"]
    expected = Translator(small_model, "en", "fr").translate(LINES[2], **options)
    assert answer["translatedText"] == expected.text
    assert others["translatedText"]
    assert [each["id"] for each in models] == ["phi:big"]


def test_a_ray_actor_loads_a_given_model_with_its_own_threads(chat_model):
    import pyarrow as pa
    from dragoman.ray import TranslateBatch, _RecipePickler

    translator = Translator(chat_model, "en", "fr")
    options = {"raw": True, "max_tokens": 4, "context": "A greeting"}
    recipe = io.BytesIO()
    _RecipePickler(recipe, 2).dump(translator)
    assert pickle.loads(recipe.getvalue()).info["threads"] == 2
    batch = TranslateBatch(recipe.getvalue(), "a", "b", options)(pa.table({"a": ["Hello", None]}))
    assert batch["b"].to_pylist() == [translator.translate("Hello", **options).text, None]
