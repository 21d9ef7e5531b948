import asyncio
import gc
import itertools
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from chat.architectures import MODELS
from chat.gguf_files import write_gguf
from chat.scripted import write_reciting
from chat.tiny import CHATML, IM_END, PROMPT, write_json
from dragoman import ChatModel, ContextOverflowError, InputError, ModelError, TemplateError

ENDLESS = {"max_tokens": 60_000, "ignore_eos": True}


def both_ways(model, prompt, **options):
    """The reply, once it is known that streaming gives the same."""
    whole = model.complete(prompt, **options)
    with model.complete_stream(prompt, **options) as stream:
        chunks = [delta.content for delta in stream]
    assert "".join(chunks) == stream.result.content == whole.content
    assert stream.result.finish_reason == whole.finish_reason
    return whole


def draws(model, count=300, **options):
    """The first token under many seeds."""
    return [model.complete(PROMPT, max_tokens=1, seed=n, **options).tokens[0] for n in range(count)]


def probabilities(model):
    weights = np.exp(model.logits(PROMPT)[-1].astype(np.float64))
    return weights / weights.sum()


@pytest.fixture(scope="module")
def exact(tiny_folder):
    with ChatModel(tiny_folder, precision="float32") as model:
        yield model


def test_characters_spread_over_tokens_arrive_whole(tmp_path):
    text = "🦀 नमस्ते 龘"
    with ChatModel(write_reciting(tmp_path, b"Say", text.encode()), precision="float32") as model:
        reply = both_ways(model, "Say")
        assert (reply.content, reply.finish_reason) == (text, "stop")
        assert reply.tokens == [*text.encode(), IM_END]
        for limit in range(1, 12):
            cut = both_ways(model, "Say", max_tokens=limit)
            assert cut.finish_reason == "length"
            assert cut.content.removesuffix("\ufffd") == text.encode()[:limit].decode(
                errors="ignore"
            )


@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        (["ok E", "N", "D! more"], "ok "),
        (["ok E", "N", "tire"], "ok ENtire"),
        (["ok E", "N"], "ok EN"),
    ],
)
def test_a_stop_string_neither_leaks_nor_eats_text(pieces, expected, scripted):
    reply = both_ways(scripted({"?": pieces}), "?", stop="END!")
    assert (reply.content, reply.finish_reason) == (expected, "stop")


def test_a_stop_string_is_found_however_the_text_is_divided(scripted):
    text = "aEND!b"
    for cuts in itertools.product(["", "|"], repeat=len(text) - 1):
        pieces = "".join(map("".join, zip(text, [*cuts, ""], strict=True))).split("|")
        assert both_ways(scripted({"?": pieces}), "?", stop=["END!", "Nb"]).content == "a"


@pytest.mark.parametrize("stop", ["\n\n", ["never", "\n\n"], ["</think>", "\n\n"]])
def test_stop_strings_apply_to_the_content_alone(stop, scripted):
    thought = ["<think>", "First.\n\nSecond.", "</think>\n", "\n"]
    model = scripted({"?": [*thought, "Answer.", "\n\nMore", " and more", " for ever"]})
    question = [{"role": "user", "content": "Well?"}]
    reply = model.chat(question, stop=stop)
    assert (reply.reasoning, reply.content) == ("First.\n\nSecond.", "Answer.")
    assert (reply.finish_reason, reply.stop_string, len(reply.tokens)) == ("stop", "\n\n", 6)
    assert "".join(delta.content for delta in model.chat_stream(question, stop=stop)) == "Answer."


def test_a_stop_string_does_not_cut_a_call(scripted):
    call = '<tool_call>\n{"name": "note", "arguments": {"text": "a. b"}}\n</tool_call>'
    tools = [{"name": "note", "parameters": {"properties": {"text": {"type": "string"}}}}]
    reply = scripted({"?": [call]}).chat(
        [{"role": "user", "content": "?"}], tools, stop=[".", "\n"]
    )
    assert [call.arguments for call in reply.tool_calls] == [{"text": "a. b"}]
    assert reply.stop_string is None


def test_a_completion_keeps_all_its_white_space_and_tags(scripted):
    pieces = [" \n", "<think>", "a", "</think>", " b \n"]
    assert both_ways(scripted({"?": pieces}), "?", stop="END").content == "".join(pieces)


@pytest.mark.parametrize(
    "options",
    [
        {"regex": "Yes|No"},
        {"regex": "The answer is (yes|no), thanks"},
        {"grammar": 'root ::= "Größe: " [0-9]'},
        {"schema": {"const": {"city": "Oslo"}}},
    ],
    ids=str,
)
def test_log_probabilities_cover_the_tokens_that_a_grammar_forces(options, smollm2):
    question = [{"role": "user", "content": "Is water wet?"}]
    reply = smollm2.chat(question, logprobs=2, max_tokens=30, **options)
    assert [each.token for each in reply.logprobs] == reply.tokens
    spelled = b"".join(each.bytes for each in reply.logprobs).decode()
    assert spelled.removesuffix("<|im_end|>") == reply.content
    assert all(len(each.top) > 0 and each.logprob <= 0 for each in reply.logprobs)


def test_several_replies_to_one_prompt_equal_single_ones(tiny):
    question = [{"role": "user", "content": "Hi"}]
    options = {"temperature": 1, "max_tokens": 8}
    streams = list(tiny.chat_streams(question, seeds=range(3), **options))
    expected = [tiny.chat(question, seed=seed, **options).tokens for seed in range(3)]
    assert [stream.result.tokens for stream in streams] == expected


def test_sampling_follows_the_distribution(exact):
    expected = probabilities(exact) ** 2
    expected /= expected.sum()
    counts = np.bincount(draws(exact, 1000, temperature=0.5), minlength=len(expected))
    assert (np.abs(counts - 1000 * expected) < 4 * np.sqrt(1000 * expected) + 3).all()


def test_filters_keep_exactly_their_tokens(exact):
    chances = probabilities(exact)
    likeliest = np.argsort(-chances)
    most_typical = np.argsort(np.abs(np.log(chances) - chances @ np.log(chances)))

    def first(order, mass):
        return set(order[: np.searchsorted(chances[order].cumsum(), mass) + 1])

    assert set(draws(exact, top_k=4)) == set(likeliest[:4])
    assert set(draws(exact, top_p=0.25)) == first(likeliest, 0.25)
    assert set(draws(exact, min_p=0.4)) == set(np.flatnonzero(chances >= 0.4 * chances.max()))
    assert set(draws(exact, typical_p=0.05)) == first(most_typical, 0.05)


def test_mirostat_steers_surprise(exact):
    def surprise(tau):
        reply = exact.complete(PROMPT, mirostat_tau=tau, seed=1, logprobs=0, **limit)
        return -np.mean([token.logprob for token in reply.logprobs])

    limit = {"max_tokens": 200, "ignore_eos": True}
    assert surprise(1.0) + 0.5 < surprise(7.0)


@pytest.mark.parametrize(
    "options", [{"repetition_penalty": 1.7}, {"presence_penalty": 1.1}, {"frequency_penalty": 0.6}]
)
def test_penalties_follow_their_definitions(options, exact):
    tokens = exact.complete(PROMPT, max_tokens=40, logit_bias={65: 3.0}, **options).tokens
    for step, row in enumerate(exact.logits(PROMPT + tokens)[len(PROMPT) - 1 : -1]):
        row[65] += 3.0
        seen, factor = PROMPT + tokens[:step], options.get("repetition_penalty", 1)
        row[seen] = np.where(row[seen] > 0, row[seen] / factor, row[seen] * factor)
        counts = np.bincount(tokens[:step], minlength=len(row)) if step else np.zeros(len(row))
        row -= options.get("frequency_penalty", 0) * counts
        row -= options.get("presence_penalty", 0) * (counts > 0)
        assert row.argmax() == tokens[step]


def test_dry_breaks_a_loop(scripted):
    model = scripted({"a": ["b", "c", ord("a")]})
    assert model.complete("a", max_tokens=30).content == "bca" * 10
    reply = model.complete("a", max_tokens=30, dry_multiplier=2.0)
    assert reply.content.startswith("bcabc")
    assert "bca" * 5 not in reply.content


def test_the_end_can_be_put_off(scripted):
    model = scripted({"?": ["yes"]})
    assert model.complete("?").usage.completion_tokens == 2
    assert model.complete("?", min_tokens=5, max_tokens=50).usage.completion_tokens > 5
    reply = model.complete("?", ignore_eos=True, max_tokens=9)
    assert (len(reply.tokens), reply.finish_reason) == (9, "length")


@pytest.mark.parametrize("form", ["safetensors", "gguf"])
def test_defaults_come_from_the_checkpoint(form, tmp_path, exact):
    if form == "gguf":
        sampling = {"general.sampling.temp": 2.0, "general.sampling.top_k": 3}
        path = write_gguf(tmp_path / "model.gguf", sampling)
    else:
        path = MODELS["llama"].write(tmp_path)
        write_json(path / "generation_config.json", {"do_sample": True, "top_k": 3})
    with ChatModel(path, precision="float32") as model:
        likeliest = np.argsort(-probabilities(model))
        assert set(draws(model, 60)) == set(likeliest[:3])
        assert set(draws(model, 10, temperature=0, top_k=None)) == {likeliest[0]}
    assert len(set(draws(exact, 10))) == 1


def test_unseeded_sampling_differs_between_processes(tiny_folder):
    code = (
        "import sys, dragoman; model = dragoman.ChatModel(sys.argv[1]);"
        "print(model.complete('a', temperature=1, max_tokens=20, ignore_eos=True).tokens)"
    )
    outputs = {subprocess.check_output([sys.executable, "-c", code, tiny_folder]) for _ in "ab"}
    assert len(outputs) == 2


def test_prompts_around_the_size_of_the_context(tiny_folder):
    with ChatModel(tiny_folder, context_size=256) as model:
        for size, limit in ((255, None), (250, None), (250, 100)):
            reply = model.complete([65] * size, ignore_eos=True, max_tokens=limit)
            assert (len(reply.tokens), reply.finish_reason) == (256 - size, "length")
        for size in (256, 257):
            with pytest.raises(ContextOverflowError, match=f"{size}.*256"):
                model.complete([65] * size)
        with pytest.raises(ContextOverflowError, match="256"):
            model.complete("a" * 10**7)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"temperature": -1}, "temperature"),
        ({"temperature": "hot"}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top_p": 1.5}, "top_p"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"stop": 5}, "stop"),
        ({"logit_bias": {10**6: 1.0}}, "logit_bias"),
    ],
)
def test_bad_options_are_refused_at_the_call(options, cause, tiny):
    with pytest.raises(InputError, match=cause):
        tiny.complete_stream("a", **options)


def test_calls_from_many_threads_equal_serial_ones(tiny):
    def ask(seed):
        prompt = PROMPT[: 5 + 5 * seed]
        return tiny.complete(prompt, seed=seed, temperature=1, max_tokens=40).tokens

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(ask, range(8))) == [ask(seed) for seed in range(8)]


def test_a_stream_is_cancelled_from_another_thread(tiny):
    with tiny.complete_stream("a", **ENDLESS) as stream, ThreadPoolExecutor(1) as thread:
        text = next(stream).content
        thread.submit(stream.cancel)
        text += "".join(delta.content for delta in stream)
    assert (stream.result.finish_reason, stream.result.content) == ("cancelled", text)


def test_a_long_prompt_is_cancelled_before_its_first_token(tiny):
    with tiny.complete_stream([65] * 60_000) as stream:
        pass
    assert (stream.result.finish_reason, stream.result.tokens) == ("cancelled", [])


def test_many_async_calls_run_at_once_and_cancelling_them_stops_their_jobs(tiny):
    async def main():
        endless = [asyncio.create_task(tiny.acomplete("a", **ENDLESS)) for _ in range(40)]
        await asyncio.sleep(0)
        # This would wait behind the others if they had used up a pool of threads.
        async with tiny.acomplete_stream("b", max_tokens=5) as stream:
            text = "".join([delta.content async for delta in stream])
        assert text == stream.result.content == (await tiny.acomplete("b", max_tokens=5)).content
        for task in endless:
            assert task.cancel()
        ends = await asyncio.gather(*endless, return_exceptions=True)
        assert all(isinstance(end, asyncio.CancelledError) for end in ends)

    asyncio.run(main())
    gc.collect()  # Other tests' tracebacks may hold their streams.
    for thread in threading.enumerate():
        if thread.name.startswith("dragoman-async"):
            thread.join(30)
            assert not thread.is_alive()


def test_embeddings(tiny):
    texts = ["one", "<|im_end|> and more", "three " * 20]
    vectors = tiny.embed(texts)
    assert (vectors.shape, vectors.dtype) == ((3, 32), np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    np.testing.assert_array_equal(vectors, [tiny.embed(text) for text in texts])
    np.testing.assert_array_equal(vectors, asyncio.run(tiny.aembed(texts)))
    assert tiny.embed([]).shape == (0, 32)
    with pytest.raises(InputError, match="empty"):
        tiny.embed([""])


def test_a_pickle_holds_the_recipe_and_not_the_weights(tiny_folder):
    with ChatModel(tiny_folder, precision="float32", context_size=99, template="gemma") as model:
        recipe = pickle.dumps(model)
        with pickle.loads(recipe) as again:
            assert again.info["context_size"] == 99
            assert again.template.source == model.template.source
            np.testing.assert_array_equal(again.logits(PROMPT), model.logits(PROMPT))
    assert len(recipe) < 1000


def test_a_broken_template_stops_only_chat(tiny_folder):
    with ChatModel(tiny_folder, template="{% if %}") as model:
        assert model.complete("a", max_tokens=1).tokens
        with pytest.raises(TemplateError):
            model.chat([{"role": "user", "content": "Hi"}])


def test_a_foreign_template_ends_its_turn_in_plain_text(scripted):
    model = scripted({"\n": ["Hi<|en", "d|> more"]}, template=CHATML.replace("im_end", "end"))
    assert model.chat([{"role": "user", "content": "Hi"}]).content == "Hi"


def test_closing_ends_streams_and_later_calls(tiny):
    stream = tiny.complete_stream("a", **ENDLESS)
    tiny.close()
    assert stream.result.finish_reason == "cancelled"
    with pytest.raises(ModelError, match="closed"):
        tiny.complete("a")
