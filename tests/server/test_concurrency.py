"""Requests share the server without harming each other."""

import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from server.process import serving, wait_until

CHAT = "/v1/chat/completions"
HELLO = {"model": "tiny/random", "messages": [{"role": "user", "content": "Hi"}]}
ENDLESS = {**HELLO, "ignore_eos": True}
LONG_PROMPT = {**HELLO, "messages": [{"role": "user", "content": "a" * 250_000}]}
BOOK = [f"The house number {number} is at the end of a long road." for number in range(5000)]


def begin(server, path, fields):
    """Sends a request, and leaves its connection to the caller."""
    body = json.dumps(fields).encode()
    connection = socket.create_connection(server.address)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    connection.sendall(head.encode() + body)
    return connection


def is_idle(server):
    before = server.cpu_seconds()
    time.sleep(0.2)
    return server.cpu_seconds() - before < 0.015


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, LONG_PROMPT),
        (CHAT, {**LONG_PROMPT, "stream": True}),
        (CHAT, {**ENDLESS, "stream": True, "n": 2}),
        ("/v1/embeddings", {"model": "tiny/random", "input": "a" * 250_000}),
        ("/translate", {"q": BOOK, "source": "en", "target": "de"}),
    ],
    ids=["prompt", "streamed prompt", "streamed choices", "embedding", "translation"],
)
def test_a_disconnect_stops_the_work(server, path, fields):
    start = server.cpu_seconds()
    with begin(server, path, fields):
        wait_until(lambda: server.cpu_seconds() > start + 1)
        assert server.metric("dragoman_active_requests") == 1
    # Processor time, which a busy machine does not stretch.
    left = server.cpu_seconds()
    assert server.http.post(CHAT, json={**HELLO, "max_tokens": 4}).status_code == 200
    wait_until(lambda: is_idle(server))
    assert server.cpu_seconds() - left < 1
    assert server.metric("dragoman_active_requests") == 0


def test_concurrent_replies_equal_serial_ones(server):
    def ask(number):
        if number % 2:
            fields = {"q": BOOK[number], "source": "en", "target": "de"}
            return server.http.post("/translate", json=fields).json()["translatedText"]
        fields = {**ENDLESS, "max_tokens": 40 + number, "temperature": 1, "seed": number}
        return server.http.post(CHAT, json=fields).json()["choices"]

    with ThreadPoolExecutor(32) as clients:
        assert list(clients.map(ask, range(32))) == list(map(ask, range(32)))


def test_a_full_queue_refuses_work_but_not_light_requests(random_folder):
    models = f"tiny/random={random_folder}", "google-t5/t5-small"
    with serving(*models, "--max-requests", 8) as server, ExitStack() as stack:
        clients = [stack.enter_context(begin(server, CHAT, ENDLESS)) for _ in range(8)]
        server.wait_for_active(8)
        assert server.http.get("/health").json() == {"status": "ok"}
        assert server.http.get("/languages").status_code == 200
        refused = server.http.post(CHAT, json=HELLO)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert refused.json()["error"]["code"] == "queue_full"

        clients[0].close()
        server.wait_for_active(7)
        assert server.http.post(CHAT, json={**HELLO, "max_tokens": 4}).status_code == 200


def test_sigterm_lets_running_requests_finish(random_folder):
    with serving(f"tiny/random={random_folder}") as server:
        request = {**ENDLESS, "max_tokens": 2000, "stream_options": {"include_usage": True}}
        with server.http.stream("POST", CHAT, json={**request, "stream": True}) as response:
            server.process.send_signal(signal.SIGTERM)
            *_, usage, done, _ = response.read().split(b"\n\n")
        assert json.loads(usage.removeprefix(b"data:"))["usage"]["completion_tokens"] == 2000
        assert done == b"data: [DONE]"
        assert server.process.wait(60) == 0


def test_draining_has_an_end(random_folder):
    with serving(f"tiny/random={random_folder}", "--drain-seconds", 1) as server:
        with server.http.stream("POST", CHAT, json={**ENDLESS, "stream": True}) as response:
            server.process.send_signal(signal.SIGTERM)
            with pytest.raises(httpx.RemoteProtocolError):  # It does not pass for a whole reply.
                response.read()
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log
