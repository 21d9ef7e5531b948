"""`dragoman chat`: a conversation in the terminal."""

import argparse
import errno
import re
import sys
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from dragoman._options import pick
from dragoman.chat.options import SessionOptions
from dragoman.chat.session import ChatSession
from dragoman.cli import add_draft_options, add_load_options, add_mmap_option
from dragoman.cli._console import enable_styles
from dragoman.errors import InputError
from dragoman.text.reading import read_lines, read_text

_DIM, _PLAIN = "\x1b[2m", "\x1b[22m"
# A model can be led to write anything, and a terminal obeys control characters.
_CONTROLS = dict.fromkeys({*range(0x20), *range(0x7F, 0xA0)} - {ord("\n"), ord("\t")})
_COMMAND = re.compile(r"/(\w+|\?)")
_HELP = """\
/clear     starts again
/exit      leaves, as Ctrl-D does
Ctrl-C     stops a reply
Alt-Enter  starts a new line, as \\ before Enter does"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a Hugging Face id, id:Q4_K_M, a folder or a GGUF file")
    parser.add_argument(
        "message",
        nargs="?",
        help="answer this, with any piped text, and exit; without it, each line is a message",
    )
    parser.add_argument("--system", help="instructions for the model")
    parser.add_argument("--session", type=Path, help="resume this file, and save each turn to it")
    parser.add_argument("--max-tokens", type=int, help="the most tokens in a reply")
    parser.add_argument("--temperature", type=float, help="0 is greedy; default: the model's")
    parser.add_argument("--top-k", type=int)
    parser.add_argument("--top-p", type=float)
    parser.add_argument("--min-p", type=float)
    parser.add_argument("--seed", type=int)
    parser.add_argument(
        "--reasoning", action=argparse.BooleanOptionalAction, help="switch thinking on or off"
    )
    parser.add_argument("--trim", action="store_true", help="drop old turns from a full context")
    parser.add_argument("--template", help="a built-in template, in place of the model's own")
    parser.add_argument("--adapter", action="append", dest="adapters", help="a LoRA adapter")
    add_load_options(parser)
    add_mmap_option(parser)
    add_draft_options(parser)
    parser.add_argument("--context-size", type=int, help="default: the model's")
    parser.add_argument("--cpus", help="the cores to run on, such as 0-3")


def run(arguments: argparse.Namespace) -> int:
    with _open(arguments) as chat:
        if arguments.message is None and sys.stdin.isatty():
            _converse(chat, arguments.session)
            return 0
        messages = _piped_lines() if arguments.message is None else [_joined(arguments.message)]
        for message in messages:
            _answer(chat, message)
            if arguments.session:
                chat.save(arguments.session)
    return 0


def _open(arguments: argparse.Namespace) -> ChatSession:
    options = pick(vars(arguments), SessionOptions.__optional_keys__)
    if not (arguments.session and arguments.session.exists()):
        return ChatSession(arguments.model, arguments.system, **options)
    chat = ChatSession.load(arguments.session, arguments.model, **options)
    if arguments.system is not None:
        turns = [message for message in chat.messages if message.get("role") != "system"]
        chat.messages = [{"role": "system", "content": arguments.system}, *turns]
    return chat


def _piped_lines() -> Iterator[str]:
    for lines in read_lines(cast("BufferedIOBase", sys.stdin.buffer)):
        yield from (line.rstrip("\r\n") for line in lines if line.strip())


def _joined(message: str) -> str:
    """The message, after the text that is piped in with it."""
    if sys.stdin is None or sys.stdin.isatty() or not sys.stdin.readable():
        return message
    try:
        piped = read_text(cast("BufferedIOBase", sys.stdin.buffer))
    except OSError as error:
        if error.errno == errno.EBADF:  # `nohup` leaves an input that cannot be read.
            return message
        raise
    piped = piped.replace("\r\n", "\n").strip("\n")
    return f"{piped}\n\n{message}" if piped.strip() else message


def _converse(chat: ChatSession, session: Path | None) -> None:
    from dragoman.cli._editor import typed_messages

    _note("/help lists the commands.")
    for message in typed_messages():
        command = message.strip().lower() if _COMMAND.fullmatch(message.strip()) else None
        if command in ("/exit", "/quit", "/bye"):
            return
        if command == "/clear":
            chat.messages = [each for each in chat.messages if each["role"] == "system"]
        elif command in ("/help", "/?"):
            _note(_HELP)
        elif command:
            _note(f"There is no command {command}.\n{_HELP}")
        else:
            try:
                _answer(chat, message)
            except (KeyboardInterrupt, InputError) as error:
                _note(str(error) or "Stopped. The model will not remember this turn.")
        if session:
            chat.save(session)


def _answer(chat: ChatSession, message: str) -> None:
    thinking = False
    with chat.stream(message) as stream:
        try:
            for delta in stream:
                if delta.reasoning:
                    thinking = True
                    _note(delta.reasoning, end="")
                if delta.content:
                    if thinking:
                        thinking = False
                        _note("\n")
                    text = delta.content
                    print(text.translate(_CONTROLS) if sys.stdout.isatty() else text, end="")
                    sys.stdout.flush()
        finally:
            print(flush=True)
    if dropped := stream.result.trimmed:
        _note(f"The {len(dropped)} oldest messages were dropped to make room.")
    if stream.result.finish_reason == "length":
        _note("The reply was cut off by the token limit or the end of the context.")


def _note(text: str, end: str = "\n") -> None:
    """Writes what is not the answer: dimmed, and to standard error so that pipes stay clean."""
    text = text.translate(_CONTROLS)
    if enable_styles(sys.stderr):
        text = f"{_DIM}{text}{_PLAIN}"
    print(text, end=end, file=sys.stderr, flush=True)
