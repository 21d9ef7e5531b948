import itertools
import json
import time

import pytest
from chat.tiny import Tiny
from dragoman.cli import main


@pytest.fixture
def bench(capsys, monkeypatch):
    """Runs the command with a clock on which everything takes a second, so rates are counts."""
    monkeypatch.setattr(time, "perf_counter", map(float, itertools.count()).__next__)

    def run(*arguments):
        assert main(["bench", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def chat_folder(tmp_path):
    return Tiny("llama", {"max_position_embeddings": 128}).write(tmp_path)


def test_a_chat_model_reads_and_writes_the_tokens_asked_for(bench, chat_folder):
    figures = bench(chat_folder, "--prompt-tokens", 40, "--new-tokens", 5, "--threads", 1)
    assert figures["threads"] == 1
    assert figures["prompt_tokens_per_second"] == 40
    assert figures["generated_tokens_per_second"] == 5
    assert figures["generated_tokens_per_second_in_8_chats"] == 40


def test_the_prompt_is_shortened_to_fit_the_context(bench, chat_folder):
    figures = bench(chat_folder)
    assert figures["prompt_tokens"] == figures["prompt_tokens_per_second"] == 127


def test_samples_need_no_languages_and_have_outputs_of_a_fixed_length(bench):
    figures = bench("google-t5/t5-small", "--beam-size", 1)
    for kind in ("batch", "single_call"):
        assert (
            figures[f"{kind}_tokens_per_second"] == 24 * figures[f"{kind}_sentences_per_second"] > 0
        )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_blank_and_repeated_lines_of_a_file_do_not_count(encoding, bench, tmp_path):
    file = tmp_path / "lines.txt"
    file.write_bytes("Hello there.\r\n\r\nIt rains. We stay.\r\nHello there.\r\n".encode(encoding))
    figures = bench("google-t5/t5-small", "--from", "en", "--to", "de", "--input", file)
    assert figures["batch_sentences_per_second"] == 3


def test_figures_are_printed_one_per_line(chat_folder, capsys):
    assert main(["bench", str(chat_folder), "--precision", "float32"]) == 0
    assert ["precision", "float32"] in map(str.split, capsys.readouterr().out.splitlines())


def test_nothing_to_measure_is_refused(bergamot_folder, chat_folder, tmp_path, capsys):
    (tmp_path / "blank.txt").write_text("\n \n")
    assert main(["bench", str(bergamot_folder), "--input", str(tmp_path / "blank.txt")]) == 2
    assert "no text" in capsys.readouterr().err
    assert main(["bench", str(chat_folder), "--new-tokens", "0"]) == 2
    assert "--new-tokens" in capsys.readouterr().err
