"""Who may use the server, and what its log tells of them."""

import re
import socket

import openai
import pytest
from libraries import MODEL
from servers import Server, until
from support import PHOTO, refusal
from test_server import PICTURE, client_of

QUERY = {"input": "a"}
APP = "https://app.example.org"


@pytest.fixture(scope="module")
def server():
    words = ("--allow-origin", "HTTPS://App.example.org:443/", "--allow-host", "Mine.example.org")
    with Server(MODEL, *words) as running:
        yield running


def test_the_key():
    with Server(MODEL, env={"PERCEPTA_API_KEY": "secret\r\n"}) as server:
        assert client_of(server, "secret").embeddings.create(model="m", input="a").data
        for wrong in ("secre", "secreT", "secrets"):
            with pytest.raises(openai.AuthenticationError):
                client_of(server, wrong).models.list()
        for path in ("/v1/rows", "/rows", "/embeddings"):
            assert "Bearer" in server.refusal(path, PHOTO.read_bytes(), 401)
        assert "Bearer" in server.refusal(f"/v1/models/{MODEL.name}", status=401)
        assert server.ask("/health")[0] == 200
        of_a_proxy = {"Host": "example.org", "Authorization": "Bearer secret"}
        assert server.ask("/v1/embeddings", QUERY, of_a_proxy)[0] == 200
        assert server.ask("/v1/embeddings", QUERY, of_a_proxy | {"Origin": APP})[0] == 403


@pytest.mark.parametrize(
    ("words", "key", "cause"),
    [
        (["--host", "0.0.0.0"], "", "--no-api-key"),
        (["--api-key", ""], "secret", "key is empty"),
        ([], " \n", "key is empty"),
        (["--api-key", "two\nlines"], "", "one line"),
        (["--no-api-key"], "secret", "both"),
        (["--allow-origin", "*"], "", "name one origin"),
        (["--allow-origin", "null"], "", "name one origin"),
        (["--allow-origin", APP + "/page"], "", "name one origin"),
        (["--allow-host", "*"], "", "give one name"),
    ],
)
def test_it_does_not_start_open_by_mistake(words, key, cause):
    serve = ("serve", "-m", MODEL, "--port", 0)
    assert cause in refusal(*serve, *words, env={"PERCEPTA_API_KEY": key}, status=2)


def test_beyond_loopback_a_key_or_its_waiver_will_do(tmp_path):
    serve = ("serve", "-m", tmp_path, "--port", 0, "--host", "0.0.0.0")
    for words in (["--no-api-key"], ["--api-key", "secret"]):
        # The model is missing, so the server gets as far as loading it and serves nothing.
        assert "config.json" in refusal(*serve, *words)


def test_only_names_that_no_page_can_take_are_answered(server):
    own = ["localhost", "LOCALHOST.:80", "a.localhost", "127.0.0.1:1", "[::1]:1", "10.0.0.7"]
    for host in [*own, "host.docker.internal:8080", "mine.example.org:8080"]:
        assert server.ask("/v1/models", headers={"Host": host})[0] == 200
    foreign = ["example.org", "localhost.example.org", "127.0.0.1.example.org:80", "notlocalhost"]
    for host in [*foreign, "nas.local", "app.example.org"]:
        for path in ("/v1/models", "/health", "/metrics", "/openapi.json", "/", "/none"):
            assert "--allow-host" in server.refusal(path, status=403, headers={"Host": host})


def test_foreign_pages_are_refused(server):
    inputs = server.metric("inputs_total")
    asking = {"Access-Control-Request-Method": "POST"}
    for origin in ("https://example.org", "null", APP + ".evil.example", "http://app.example.org"):
        headers = {"Origin": origin, "Content-Type": "text/plain"}
        for body, method, more in ((QUERY, "POST", {}), (None, "OPTIONS", asking)):
            status, content, given = server.ask("/v1/embeddings", body, headers | more, method)
            assert status == 403 and b"--allow-origin" in content
            assert "Access-Control-Allow-Origin" not in given
    assert server.ask("/v1/models", headers={"Sec-Fetch-Site": "cross-site"})[0] == 403
    assert server.metric("inputs_total") == inputs


def test_an_allowed_page_may_ask_and_read():
    with Server(MODEL, "--allow-origin", APP + "/", "--api-key", "secret") as server:
        page = {"Origin": APP, "Sec-Fetch-Site": "cross-site"}
        asking = {
            "Access-Control-Request-Method": "POST",
            "Access-Control-Request-Headers": "authorization,content-type",
        }
        status, _, headers = server.ask("/v1/embeddings", None, page | asking, "OPTIONS")
        assert status == 204 and "POST" in headers["Access-Control-Allow-Methods"]
        assert headers["Access-Control-Allow-Headers"] == "authorization,content-type"
        for key, wanted in (("secret", 200), ("wrong", 401)):
            key = {"Authorization": f"Bearer {key}"}
            status, _, headers = server.ask("/v1/embeddings", QUERY, page | key)
            assert (status, headers["Access-Control-Allow-Origin"]) == (wanted, APP)
            assert headers["Vary"] == "Origin"


def test_an_origin_is_allowed_however_it_was_written(server):
    assert server.ask("/v1/embeddings", QUERY, {"Origin": APP})[0] == 200


def test_each_request_has_one_line_in_the_log_and_no_content():
    with Server(MODEL, "--api-key", "hush") as server:
        key = {"Authorization": "Bearer hush", "User-Agent": "hush"}
        server.ask("/v1/embeddings", {"input": ["hush", PICTURE], "model": "hush"}, key)
        server.ask("/v1/embeddings", {"input": "a", "hush": 1}, key)
        server.ask("/v1/rows?icc=hush", b"hush", key)
        server.ask("/v1/models/hush", headers=key)
        server.ask("/hush%0Aforged", headers=key)
        server.ask("/health", method="HUSH")
        server.ask("/health", headers={"Origin": "https://hush.example"})
        server.ask("/v1/models", headers={"Authorization": "Bearer hushed"})
        with socket.create_connection(server.address) as leaving:
            head = "POST /v1/rows HTTP/1.1\r\nAuthorization: Bearer hush\r\nHost: localhost\r\n"
            leaving.sendall(f"{head}Content-Length: 9\r\n\r\nhush".encode())
        until(lambda: server.errors().count("\n") >= 9)
        log = server.errors()
    line = r"(?m)^percepta: \d{4}-\S+Z 127\.0\.0\.1 (\S+ \S+ \d+) in=\d+ out=\d+ ms=\d+( \(.+\))?$"
    assert [what for what, _ in re.findall(line, log)] == [
        "POST /v1/embeddings 200",
        "POST /v1/embeddings 400",
        "POST /v1/rows 400",
        "GET /v1/models/{id} 404",
        "GET other 404",
        "other /health 405",
        "GET /health 403",
        "GET /v1/models 401",
        "POST /v1/rows 499",
    ]
    assert log.count("\n") == 9 and "hush" not in log.lower() and "--allow-origin" in log
