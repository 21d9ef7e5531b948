import io
import json
import os
import select
import signal
import subprocess
import sys

import dragoman
import pytest
from chat.scripted import write_scripted
from chat.tiny import REFERENCES
from dragoman.cli import main

SCRIPTS = {
    "?": ["Yes", ", sure"],
    "5": ["<think>", "hmm", "</think>", "Four"],
    "!": ["la ", "li ", ord("!")],
    "#": ["safe\x1b]0;title\x07"],
}


@pytest.fixture
def folder(tmp_path):
    return str(write_scripted(tmp_path / "model", SCRIPTS, context_size=60_000))


def test_one_message_with_reasoning_kept_out_of_the_output(folder, capsys):
    assert main(["chat", folder, "Think of 5"]) == 0
    output, notes = capsys.readouterr()
    assert (output, notes.strip()) == ("Four\n", "hmm")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_piped_lines_are_turns_of_a_saved_chat(encoding, folder, tmp_path, capsys, monkeypatch):
    session = str(tmp_path / "chat")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("A?\r\n\r\nB?".encode(encoding))))
    assert main(["chat", folder, "--session", session, "--system", "Agree."]) == 0
    assert main(["chat", folder, "--session", session, "--max-tokens", "1", "C?"]) == 0
    output, notes = capsys.readouterr()
    assert output == "Yes, sure\nYes, sure\nYes\n"
    assert "cut off" in notes
    with dragoman.ChatSession.load(session, folder) as chat:
        texts = [message["content"] for message in chat.messages]
    assert texts == ["Agree.", "A?", "Yes, sure", "B?", "Yes, sure", "C?", "Yes"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_dims_reasoning_and_ctrl_c_stops_only_the_reply(folder):
    terminal, device = os.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    command = [sys.executable, "-m", "dragoman", "chat", folder]
    process = subprocess.Popen(command, stdin=device, stdout=device, stderr=device, env=environment)
    os.close(device)

    def read_until(wanted):
        seen = b""
        while wanted not in seen:
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 4096)
        return seen

    def say(line):
        os.write(terminal, line)
        return read_until(b"\n> ")

    try:
        read_until(b"> ")
        assert b"\x1b[2mhmm" in say(b"Think of 5\n")
        assert b"safe]0;title" in say(b"#\n")
        os.write(terminal, b"Sing!\n")
        read_until(b"la li")
        process.send_signal(signal.SIGINT)
        assert b"Stopped" in read_until(b"\n> ")
        assert b"Yes, sure" in say(b"Still there?\n")
        os.write(terminal, b"\x04")
        assert process.wait(60) == 0
    finally:
        process.kill()
        process.wait()
        os.close(terminal)


def test_info_describes_a_model_and_its_template(folder, capsys):
    assert main(["info", folder, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["architecture"], facts["layers"], facts["context_size"]) == ("llama", 1, 60_000)
    assert "hermes" in facts["tool_call_format"]
    assert any(facts["template_capabilities"].values())

    assert main(["info", str(REFERENCES / "qwen3-moe.gguf")]) == 0
    output = capsys.readouterr().out
    assert all(word in output for word in ("qwen3moe", "F16", "generic"))


def test_info_without_a_model_describes_the_machine(capsys):
    assert main(["info"]) == 0
    assert dragoman.system_info()["instruction_set"] in capsys.readouterr().out
