"""Safe defaults and limits."""

import socket

import openai
import pytest
from dragoman import InputError
from dragoman.cli import main
from dragoman.server import Settings
from libretranslatepy import LibreTranslateAPI
from server.process import serving
from translation import tiny

KEY = "a-secret-for-tests"
CHAT = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}


@pytest.fixture(scope="module")
def guarded(random_folder, tmp_path_factory):
    marian = tiny.build("marian", tmp_path_factory.mktemp("guarded") / "marian")
    allowed = "--allow-host", "proxy.example", "--allow-origin", "https://App.example/"
    limits = "--max-body-bytes", 1000, "--body-seconds", 1
    with serving(random_folder, marian, *allowed, *limits, DRAGOMAN_API_KEY=KEY) as server:
        yield server


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "server.example"])
def test_any_address_but_loopback_needs_a_key(host):
    with pytest.raises(InputError, match="needs an API key"):
        Settings(host=host)
    with pytest.raises(InputError, match="not empty"):
        Settings(host=host, api_key="")
    assert KEY not in repr(Settings(host=host, api_key=KEY))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8000"}, 200),
        ({"Origin": "http://localhost:3000"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "127.0.0.1.other.example:8000"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://localhost.other.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_foreign_hosts_and_origins_are_refused(server, headers, status):
    assert server.http.get("/v1/models", headers=headers).status_code == status
    assert server.http.post("/detect", data={"q": "Hi"}, headers=headers).status_code == status


def test_hosts_and_origins_can_be_allowed(guarded):
    headers = {"Host": "Proxy.example:443", "Origin": "https://app.example"}
    response = guarded.http.get("/languages", headers=headers)
    assert response.status_code == 200
    assert response.headers["access-control-allow-origin"] == "https://app.example"
    asking = {"Access-Control-Request-Method": "POST", **headers}
    assert guarded.http.options("/v1/completions", headers=asking).status_code == 200


def test_the_key_is_needed_for_all_work(guarded):
    with pytest.raises(openai.AuthenticationError):
        guarded.openai.models.list()
    assert (
        guarded.openai.with_options(api_key=KEY).chat.completions.create(model="", **CHAT).choices
    )
    assert LibreTranslateAPI(guarded.url, KEY).translate("the house", "en", "de")
    for path in ("/translate", "/translate_file", "/detect"):
        for key in ({}, {"api_key": "wrong é"}):
            assert guarded.http.post(path, data={"q": "a", **key}).status_code == 403
    assert guarded.http.get("/metrics").status_code == 401
    assert guarded.http.get("/metrics", headers={"Authorization": f"bearer {KEY}"}).is_success


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused(guarded, chunked):
    body = b"q=" + b"a" * 1000
    response = guarded.http.post("/translate", content=iter([body]) if chunked else body)
    assert response.status_code == 413
    assert "1,000 bytes" in response.json()["error"]


def test_a_body_that_never_comes_gives_up_its_place(guarded):
    with socket.create_connection(guarded.address, timeout=60) as connection:
        connection.sendall(b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/translate"])
@pytest.mark.parametrize(
    "body", [b"", b"[]", b'{"q": NaN}', b'{"q": "\xe9"}', b'{"q": "\\ud800"}', b'{"q":' * 100_000]
)
def test_unreadable_json_is_refused(server, path, body):
    response = server.http.post(path, content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 400
    assert "JSON" in str(response.json()["error"])


@pytest.mark.parametrize(("depth", "status"), [(199, 200), (201, 400)])
def test_nesting_is_limited(server, depth, status):
    body = '{"q": "Hi", "other": ' + "[" * depth + "0" + "]" * depth + "}"
    assert server.http.post("/detect", content=body).status_code == status


def test_unknown_routes_get_each_clients_kind_of_error(server):
    assert server.http.post("/v1/other").json()["error"]["message"] == "Not Found"
    assert server.http.get("/translate").json() == {"error": "Method Not Allowed"}


def test_users_text_stays_out_of_logs_and_metrics(server):
    secret = "Confidential"
    multipart = {"Content-Type": "multipart/form-data; boundary=x"}
    responses = [
        server.http.post("/translate", params={"q": secret, "source": "en", "target": "de"}),
        server.http.post("/translate", json={"q": "Hi", "source": "en", "target": secret}),
        server.http.post("/translate", content=secret, headers=multipart),
        server.http.post("/v1/chat/completions", json={**CHAT, "model": secret}),
        server.http.get(f"/v1/models/{secret}"),
        server.http.get(f"/{secret}"),
    ]
    assert [response.status_code for response in responses] == [200, 400, 400, 404, 404, 404]
    assert secret not in server.http.get("/metrics").text + server.log
    assert "/translate 200" in server.log


def test_metrics_count_requests_and_tokens(server):
    def counts():
        return [
            server.metric("dragoman_requests_total", route="/v1/completions", status="200"),
            server.metric("dragoman_tokens_total", model="scripted", kind="completion"),
        ]

    requests, tokens = counts()
    body = {"model": "scripted", "prompt": "Go!", "max_tokens": 3}
    server.http.post("/v1/completions", json=body)
    assert counts() == [requests + 1, tokens + 3]


def test_mistakes_at_the_start_get_one_line(random_folder, tmp_path, capsys, monkeypatch):
    def complaint(*arguments):
        assert main(["serve", "--port", "0", *map(str, arguments)]) != 0
        return capsys.readouterr().err

    monkeypatch.setattr("uvicorn.Server.run", lambda *_: pytest.fail("the server started"))
    monkeypatch.delenv("DRAGOMAN_API_KEY", raising=False)
    unnamed = tiny.build("mt5", tmp_path / "unnamed")
    assert "does not name its languages" in complaint(unnamed)
    assert "two languages" in complaint(f"name={unnamed}")
    assert "Two models" in complaint(random_folder, random_folder)
    assert "max_requests" in complaint(random_folder, "--max-requests", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in complaint(random_folder, "--port", taken.getsockname()[1])
