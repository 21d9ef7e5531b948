"""A conversation with a chat model."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

from dragoman._hub import ModelName
from dragoman._options import check_names, pick
from dragoman._streams import AsyncStream, Cancellation, Stream, run_async
from dragoman.chat.history import History
from dragoman.chat.model import ChatModel
from dragoman.chat.options import ChatOptions, LoadOptions, SessionOptions
from dragoman.errors import InputError, ToolLoopError
from dragoman.templates import Toolbox

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from dragoman.chat.generation import Generation
    from dragoman.reply import Delta, Message, Reply, ToolCall
    from dragoman.templates import Tools

Content: TypeAlias = str | list[dict[str, Any]] | None
"""A user's text, whole or in OpenAI's parts. None asks for the answer to tool results."""


class ChatSession:
    """A history on top of a `ChatModel`. A turn that fails or is cancelled leaves it unchanged.

    Options are those of `ChatModel`, and defaults for those of `send`.
    """

    def __init__(
        self,
        model: ModelName | ChatModel,
        system: str | None = None,
        tools: Tools | None = None,
        messages: Iterable[Message] | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        check_names(options, SessionOptions.__optional_keys__)
        history = copy.deepcopy(list(messages or ()))
        if not all(isinstance(message, dict) for message in history):
            raise InputError('messages is a list of dicts, each with a "role" and "content".')
        if system is not None:
            history.insert(0, {"role": "system", "content": system})
        self._history = History(history)
        self._tools = Toolbox(tools or ())
        self._options = pick(options, ChatOptions.__optional_keys__)

        load = pick(options, LoadOptions.__optional_keys__)
        self._owns_model = not isinstance(model, ChatModel)
        if load and not self._owns_model:
            raise InputError(f"The model is already loaded. Give {', '.join(load)} to ChatModel.")
        self.model = model if isinstance(model, ChatModel) else ChatModel(model, **load)

    @property
    def messages(self) -> list[Message]:
        """The history, in OpenAI's shape. It may be edited or replaced between turns."""
        return self._history.messages

    @messages.setter
    def messages(self, messages: Iterable[Message]) -> None:
        with self._history.turn(Cancellation()):
            self._history.messages = list(messages)

    def send(self, content: Content = None, **options: Unpack[ChatOptions]) -> Reply:
        """Adds the user's message and the model's reply to the history."""
        return self._send(content, options, Cancellation())

    async def asend(self, content: Content = None, **options: Unpack[ChatOptions]) -> Reply:
        return await run_async(lambda turn: self._send(content, options, turn))

    def stream(
        self, content: Content = None, **options: Unpack[ChatOptions]
    ) -> Stream[Delta, Reply]:
        """Like `send`. The turn enters the history once the stream has been read to its end."""
        turn = Cancellation()
        with self._history.turn(turn, keep=True):
            return self._start(content, options, turn).stream()

    def astream(
        self, content: Content = None, **options: Unpack[ChatOptions]
    ) -> AsyncStream[Delta, Reply]:
        return AsyncStream(self.stream(content, **options))

    def add_tool_result(self, call_id: str, result: object) -> None:
        """Answers a call of the last reply. A result that is not a string is given as JSON."""
        try:
            text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"A tool's result is a string or a JSON value: {error}.") from error
        with self._history.turn(Cancellation()):
            if call_id not in (waiting := self._history.unanswered_calls()):
                raise InputError(f"No call {call_id!r} awaits a result. Those that do: {waiting}.")
            self._history.messages = [*self.messages, _tool_message(call_id, text)]

    def run(
        self, content: Content = None, *, max_rounds: int = 8, **options: Unpack[ChatOptions]
    ) -> Reply:
        """Executes the tools that the model calls, until it answers.

        Each round enters the history with its results. `tool_choice` binds only the first reply.
        """
        return self._run(content, max_rounds, options, Cancellation(), self._tools.execute)

    async def arun(
        self, content: Content = None, *, max_rounds: int = 8, **options: Unpack[ChatOptions]
    ) -> Reply:
        """Like `run`, and tools may be coroutine functions."""
        import asyncio

        loop = asyncio.get_running_loop()

        def run(turn: Cancellation) -> Reply:
            def execute(call: ToolCall) -> str:
                result = asyncio.run_coroutine_threadsafe(self._tools.aexecute(call), loop)
                turn.watch(result)
                return result.result()

            return self._run(content, max_rounds, options, turn, execute)

        return await run_async(run)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the history, the tools' definitions and the cache, whole or not at all."""
        from dragoman.chat.saved import SavedChat

        messages, tokens = self.messages, self._history.tokens
        count, cache = self.model._core.export_cache(tokens)
        fingerprint = self.model.info["fingerprint"]
        SavedChat(messages, self._tools.definitions, fingerprint, tokens[:count], cache).write(path)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        model: ModelName | ChatModel,
        tools: Tools | None = None,
        **options: Unpack[SessionOptions],
    ) -> Self:
        """Resumes a saved chat. With another model or precision, the cache is computed again.

        Without `tools` the saved definitions are used; `run` needs the functions themselves.
        """
        from dragoman.chat.saved import SavedChat

        saved = SavedChat.read(path)
        chat = cls(model, None, saved.tools if tools is None else tools, saved.messages, **options)
        if saved.cache and saved.fingerprint == chat.model.info["fingerprint"]:
            with suppress(InputError):  # The context or the cache is now too small for it.
                chat.model._core.import_cache(chat.model._checked_ids(saved.tokens), saved.cache)
                chat._history.tokens = saved.tokens
        return chat

    def close(self) -> None:
        """Cancels the current turn, and frees the model unless it was given already loaded."""
        self._history.cancel()
        if self._owns_model:
            self.model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, content: Content, options: Mapping[str, Any], turn: Cancellation) -> Reply:
        with self._history.turn(turn):
            return self._start(content, options, turn).wait()

    def _start(
        self, content: Content, options: Mapping[str, Any], turn: Cancellation
    ) -> Generation:
        history = self._history
        messages = history.followed_by(content)
        generation = self._generate(messages, options, turn)
        prompt = generation.prompt

        def record(reply: Reply) -> Reply:
            whole = [*messages, reply.message]
            recorded = history.commit(turn, whole, prompt + reply.tokens, reply.trimmed)
            history.release(turn)
            return reply if recorded else replace(reply, finish_reason="cancelled")

        generation.on_reply = record
        return generation

    def _generate(
        self, messages: list[Message], options: Mapping[str, Any], turn: Cancellation
    ) -> Generation:
        merged = {**self._options, **options}
        return self.model._start_chat(messages, self._tools or None, merged, turn)

    def _run(
        self,
        content: Content,
        max_rounds: int,
        options: Mapping[str, Any],
        turn: Cancellation,
        execute: Callable[[ToolCall], str],
    ) -> Reply:
        if not isinstance(max_rounds, int) or max_rounds < 0:
            raise InputError(f"max_rounds is a whole number of 0 or more, not {max_rounds!r}.")
        trimmed: list[Message] = []
        with self._history.turn(turn):
            for rounds_left in range(max_rounds, -1, -1):
                messages = self._history.followed_by(content)
                generation = self._generate(messages, options, turn)
                reply = generation.wait()
                calls = reply.tool_calls
                if calls and not rounds_left and not turn.cancelled:
                    break
                messages.append(reply.message)
                messages += [
                    _tool_message(call.id, execute(call)) for call in calls if not turn.cancelled
                ]
                tokens = generation.prompt + reply.tokens
                if not self._history.commit(turn, messages, tokens, reply.trimmed):
                    return replace(reply, finish_reason="cancelled", trimmed=trimmed)
                trimmed += reply.trimmed
                if not calls:
                    return replace(reply, trimmed=trimmed)
                content, options = None, {**options, "tool_choice": "auto"}
        raise ToolLoopError(
            f"The model still calls {calls[0].name} after {max_rounds} rounds of tools. Raise "
            'max_rounds, or ask for an answer with send(tool_choice="none").'
        )


def _tool_message(call_id: str, text: str) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": text}
