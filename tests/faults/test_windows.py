"""What Windows does differently, played on any system."""

import errno
import io
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from dragoman._files import replacing
from dragoman.cli._console import reader_has_left


@pytest.fixture
def held_open(monkeypatch):
    """Has the next so many renamings fail as they do while a program has the file open."""
    rename = Path.replace
    failures = []

    def replace(source, final):
        if failures:
            raise failures.pop()
        return rename(source, final)

    error = PermissionError(errno.EACCES, "Access is denied")
    error.winerror = 5
    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    return lambda times: failures.extend([error] * times)


def test_a_file_that_a_scanner_holds_for_a_moment_is_replaced(tmp_path, held_open):
    held_open(3)
    with replacing(tmp_path / "out.txt") as temporary:
        temporary.write_text("new")
    assert (tmp_path / "out.txt").read_text() == "new"


def test_a_file_that_stays_open_is_kept_and_named(tmp_path, held_open):
    output = tmp_path / "out.txt"
    output.write_text("old")
    held_open(100)
    with (
        pytest.raises(PermissionError, match="another") as raised,
        replacing(output) as new,
    ):
        new.write_text("new")
    assert Path(raised.value.filename) == output.resolve()
    assert output.read_text() == "old"
    assert list(tmp_path.iterdir()) == [output]


def test_messages_are_utf8_whatever_the_code_page():
    command = [sys.executable, "-m", "dragoman", "info", "./模型.gguf"]
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, capture_output=True, env=environment, check=False)
    assert "模型.gguf" in done.stderr.decode()


def test_an_invalid_argument_is_a_closed_pipe_only_if_the_output_fails(monkeypatch):
    error = OSError(errno.EINVAL, "Invalid argument")

    class Closed(io.StringIO):
        def flush(self):
            raise error

    assert not reader_has_left(error)
    monkeypatch.setattr(sys, "stdout", Closed())
    assert reader_has_left(error)
