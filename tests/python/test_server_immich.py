"""`percepta serve --immich`, asked as Immich asks its own service."""

import gzip
import io
import json
import re
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
import yaml
from immich_models import CLIP, SIGLIP, SIGLIP2, TINY, cache_with
from PIL import Image
from servers import Server, reply_on, until
from support import PHOTO, ROOT, SPEECH, VECTORS, encode, refusal
from test_hub import Hub

BOUNDARY = "----formdata-undici-012345678901"
FORM = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
FACES = {
    "facial-recognition": {
        "detection": {"modelName": "buffalo_l", "options": {"minScore": 0.7}},
        "recognition": {"modelName": "buffalo_l"},
    }
}


def clip(kind, model=CLIP):
    options = {"options": {"language": "de"}} if kind == "textual" else {}
    return {"clip": {kind: {"modelName": model} | options}}


def form(entries, **fields):
    """A body as Node's `fetch` writes it."""
    body = b""
    given = {"entries": entries if isinstance(entries, str) else json.dumps(entries)} | fields
    for name, value in given.items():
        file = '; filename="blob"\r\nContent-Type: application/octet-stream'
        head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="{name}"'
        body += f"{head}{file if name == 'image' else ''}\r\n\r\n".encode()
        body += (value.encode() if isinstance(value, str) else value) + b"\r\n"
    return body + f"--{BOUNDARY}--\r\n".encode()


def predict(server, entries, **fields):
    status, content, _ = server.ask("/predict", form(entries, **fields), FORM)
    assert status == 200, content
    return json.loads(content)


def vector_in(reply):
    assert isinstance(reply["clip"], str)
    return np.array(json.loads(reply["clip"]), np.float32)


def begin(server, body):
    connection = socket.create_connection(server.address, timeout=120)
    head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    connection.sendall(f"{head}Content-Type: {FORM['Content-Type']}\r\n\r\n".encode() + body)
    return connection


@pytest.fixture(scope="module")
def env(tmp_path_factory):
    return cache_with(tmp_path_factory.mktemp("cache"), *TINY)


@pytest.fixture(scope="module")
def server(env):
    with Server(None, "--immich", env=env) as running:
        yield running


class Original(ThreadingHTTPServer):
    """Stands in for Immich's own service, and keeps what it was sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.server.requests.append((self.path, self.headers, body))
            if self.server.is_slow:
                self.server.hang_ups.append(self.connection.recv(1))
                return
            status, headers, content = self.server.reply
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.requests, self.hang_ups, self.is_slow = [], [], False
        self.reply = 200, {"Content-Type": "application/json"}, b'{"facial-recognition": []}'
        self.url = "http://{}:{}".format(*self.server_address)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def test_it_answers_pings_before_it_has_any_model(tmp_path):
    with Server(None, "--immich", env=cache_with(tmp_path)) as server:
        assert server.ask("/ping")[:2] == (200, b"pong")
        assert json.loads(server.ask("/")[1]) == {"message": "Immich ML"}
        assert server.ask("/ping", headers={"Origin": "https://example.org"})[0] == 403
        assert server.ask("/ping", headers={"Host": "example.org"})[0] == 403


@pytest.mark.parametrize("name", TINY)
def test_pictures_and_texts_get_the_models_vectors(name, server, env):
    def wanted(*words):
        return encode(f"immich:{name}", *words, "--pool", "--normalize", env=env)[0]

    reply = predict(server, clip("visual", name), image=PHOTO.read_bytes())
    assert (reply["imageWidth"], reply["imageHeight"]) == Image.open(PHOTO).size
    assert np.array_equal(vector_in(reply), wanted(PHOTO))
    for text in ("Ein roter Drache – 🪁!", "", "kite.jpg", f"a\r\n--{BOUNDARY[:-1]}\r\n" * 999):
        reply = predict(server, clip("textual", name), text=text)
        assert list(reply) == ["clip"] and np.array_equal(vector_in(reply), wanted("--text", text))


def test_a_request_may_be_written_in_other_ways(server):
    wanted = predict(server, clip("textual"), text="a red kite")
    assert predict(server, clip("textual", f"immich-app/{CLIP}."), text="a red kite") == wanted
    # Node's older releases end a form without a line break.
    quoted = {"Content-Type": f'multipart/form-data; boundary="{BOUNDARY}"'}
    for headers in (FORM, quoted):
        body = form(clip("textual"), text="a red kite").removesuffix(b"\r\n")
        assert json.loads(server.ask("/predict", body, headers)[1]) == wanted
    body = urlencode({"text": "a red kite", "entries": json.dumps(clip("textual"))})
    plain = {"Content-Type": "application/x-www-form-urlencoded"}
    assert json.loads(server.ask("/predict", body, plain)[1]) == wanted
    body = gzip.compress(form(clip("textual"), text="a red kite"))
    assert (
        json.loads(server.ask("/predict", body, FORM | {"Content-Encoding": "gzip"})[1]) == wanted
    )


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (form("{", text="a"), 422, "must be JSON"),
        (form({}, text="a"), 422, "must be JSON"),
        (form({"clip": {"textual": {"modelName": 7}}}, text="a"), 422, "must be JSON"),
        (form(clip("textual"), text="a").replace(b'"entries"', b'"other"'), 422, "must be JSON"),
        (form(clip("textual"), text="a red kite")[:-45], 422, "truncated"),
        (form(clip("textual"), text="a", more="b").replace(b'"more"', b'"text"'), 422, "twice"),
        (form(clip("textual")), 400, "must have a text"),
        (form(clip("textual"), text="a", image=b"b"), 400, "no image"),
        (form(clip("textual"), text=b"caf\xe9"), 400, "UTF-8"),
        (form(clip("visual"), text="a"), 400, "must have an image"),
        (form(clip("visual"), image=SPEECH.read_bytes()), 400, "not an image"),
        (form(clip("visual"), image=PHOTO.read_bytes()[:9000]), 400, "image: "),
        (form(FACES, image=b"a"), 501, "not faces or OCR; start it with --forward"),
        (form(clip("textual", "RN50__openai"), text="a"), 501, "not RN50__openai; start it"),
        (form(clip("textual", CLIP.lower()), text="a"), 501, "--forward"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_why_and_so_is_the_log(body, status, cause, server):
    said = server.refusal("/predict", body, status, headers=FORM)
    assert cause in said and server.errors().splitlines()[-1].endswith(f"({said})")


def test_a_body_that_is_no_form(server):
    assert "must be a form" in server.refusal("/predict", {"entries": clip("visual")}, 422)


def test_towers_are_loaded_apart_and_freed_when_idle(env):
    with Server(None, "--immich", "--idle-timeout", 0.1, env=env) as server:
        first = predict(server, clip("textual"), text="a kite")
        until(lambda: f"freed the text encoder of {CLIP}" in server.errors())
        assert predict(server, clip("textual"), text="a kite") == first
        assert server.errors().count("loaded the text") == 2 and "the image" not in server.errors()
        predict(server, clip("visual"), image=PHOTO.read_bytes())
        until(lambda: server.errors().count("freed the ") == 3)
        assert "a kite" not in server.errors()


def test_more_models_than_it_holds_take_turns(env):
    file = io.BytesIO()
    Image.open(PHOTO).reduce(8).save(file, "WEBP")
    jobs = [(clip("visual", name), {"image": file.getvalue()}) for name in TINY]
    jobs += [(clip("textual", name), {"text": "a kite"}) for name in TINY]
    with Server(None, "--immich", env=env) as server, ThreadPoolExecutor(6) as clients:
        replies = [*clients.map(lambda job: predict(server, job[0], **job[1])["clip"], jobs * 3)]
        assert replies == replies[:6] * 3 and len(set(replies)) == 6
        held = 0
        for line in server.errors().splitlines():
            held += ("loaded the" in line) - ("freed the" in line)
            assert held <= 4


def test_a_model_that_failed_to_load_is_tried_again(tmp_path):
    with Server(None, "--immich", env=cache_with(tmp_path, CLIP)) as server:
        body = form(clip("textual", SIGLIP), text="a")
        assert TINY[SIGLIP][0] in server.refusal("/predict", body, 500, headers=FORM)
        cache_with(tmp_path, SIGLIP)
        assert server.ask("/predict", body, FORM)[0] == 200


def test_only_the_tables_models_are_fetched_and_only_once(tmp_path, env):
    hub = Hub(tmp_path)
    repository, fixture = TINY[SIGLIP2]
    hub.files = {path.name: path.read_bytes() for path in (VECTORS / fixture / "model").iterdir()}
    with Server(None, "--immich", "--idle-timeout", 0.1, env=hub.env) as server:
        for name in (repository, "../x", f"{SIGLIP2}@other", f"{SIGLIP2}\0", str(tmp_path)):
            server.refusal("/predict", form(clip("textual", name), text="a"), 501, headers=FORM)
        assert not hub.requests
        first = predict(server, clip("textual", SIGLIP2), text="a")
        asked = len(hub.requests)
        until(lambda: "freed the" in server.errors())
        assert predict(server, clip("textual", SIGLIP2), text="a") == first
        predict(server, clip("visual", SIGLIP2), image=PHOTO.read_bytes())
        assert len(hub.requests) == asked > 0
    shutil.rmtree(hub.cache)
    hub.stalls = True
    with (
        Server(None, "--immich", "--shutdown-timeout", 0, env=hub.env) as server,
        begin(server, form(clip("textual", SIGLIP2), text="a")) as waiting,
    ):
        until(lambda: len(hub.requests) > asked)
        assert server.ask("/ping")[0] == 200
        server.process.terminate()
        assert reply_on(waiting)[0] == 503 and server.process.wait(30) == 0
    hub.close()


def test_all_else_is_forwarded_unchanged_and_to_no_other_address(env):
    with Original() as original, Original() as other:
        proxies = dict.fromkeys(["http_proxy", "all_proxy"], other.url) | {"no_proxy": ""}
        words = ("--immich", "--forward", original.url + "/ml/")
        with Server(None, *words, env=env | proxies | {"NO_PROXY": ""}) as server:
            both = {"clip": clip("visual")["clip"] | clip("textual")["clip"]}
            for entries in (FACES, clip("visual", "RN50__openai"), FACES | clip("visual"), both):
                body = form(entries, image=PHOTO.read_bytes() * 20)
                private = {"Authorization": "Bearer hush", "Cookie": "hush"}
                status, content, headers = server.ask("/predict?to=x", body, FORM | private)
                assert (status, content) == (200, original.reply[2])
                assert headers["Content-Type"] == "application/json"
                path, sent, received = original.requests.pop()
                assert (path, received) == ("/ml/predict", body) and "hush" not in str(sent)
                assert sent["Content-Type"] == FORM["Content-Type"]
            for reply in ((500, {}, b"\xff broken"), (307, {"Location": other.url}, b"")):
                original.reply = reply
                status, content, headers = server.ask("/predict", body, FORM)
                assert (status, content) == (reply[0], reply[2]) and "Location" not in headers
            original.requests.clear()
            predict(server, clip("visual"), image=PHOTO.read_bytes())
            assert not original.requests and not other.requests


def test_a_model_whose_repository_cannot_be_used_is_left_to_the_original(tmp_path):
    hub = Hub(tmp_path)
    hub.files = {path.name: path.read_bytes() for path in (VECTORS / "open-clip/model").iterdir()}
    hub.files["open_clip_pytorch_model.bin"] = hub.files.pop("open_clip_model.safetensors")
    body = form(clip("textual"), text="a")
    with Original() as original:
        with Server(None, "--immich", "--forward", original.url, env=hub.env) as server:
            assert server.ask("/predict", body, FORM)[:2] == (200, original.reply[2])
            asked = len(hub.requests)
            assert server.ask("/predict", body, FORM)[0] == 200 and len(hub.requests) == asked
            assert server.errors().count("pickle") == 1
        assert [received for _, _, received in original.requests] == [body] * 2
    with Server(None, "--immich", env=hub.env) as server:
        assert "pickle" in server.refusal("/predict", body, 500, headers=FORM)
    hub.close()


def test_a_slow_service_holds_up_no_search_and_is_left_with_the_client(env):
    body = form(FACES, image=b"a")
    with Original() as original:
        original.is_slow = True
        words = ("--immich", "--forward", original.url, "--shutdown-timeout", 0)
        with Server(None, *words, env=env) as server:
            with begin(server, body), begin(server, body):
                until(lambda: len(original.requests) == 2)
                predict(server, clip("textual"), text="a")
                assert server.ask("/ping")[0] == 200 and not original.hang_ups
            until(lambda: len(original.hang_ups) == 2)
            with begin(server, body) as waiting:
                until(lambda: len(original.requests) == 3)
                server.process.terminate()
                assert reply_on(waiting)[0] == 503 and server.process.wait(30) == 0
        with Server(None, *words, "--timeout", 0.3, env=env) as server:
            assert original.url in server.refusal("/predict", body, 504, headers=FORM)


def test_a_service_that_is_dead_or_says_too_much_or_is_percepta_itself(env):
    def refusal_of(url, *words):
        with Server(None, "--immich", "--forward", url, *words, env=env) as server:
            said = server.refusal("/predict", form(FACES, image=b"a"), 502, headers=FORM)
            predict(server, clip("textual"), text="a")
            return said

    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        url = "http://{}:{}".format(*dead.getsockname())
        assert f"{url}/predict gave no reply" in refusal_of(url)
        with Server(None, "--immich", "--forward", url, env=env) as second:
            assert "leads back to Percepta" in refusal_of(second.url)
    with Original() as original:
        original.reply = 200, {}, bytes(10**5)
        assert "--max-body-bytes" in refusal_of(original.url, "--max-body-bytes", 9999)


@pytest.mark.parametrize(
    "url", ["machine:3003", "file:///etc/hosts", "http://a b", "http://u:p@machine", "http://a/?b"]
)
def test_only_a_plain_url_is_forwarded_to(url):
    assert "plain URL" in refusal("serve", "--immich", "--port", 0, "--forward", url, status=2)


def test_beyond_loopback_it_must_be_told_that_there_is_no_key():
    said = refusal("serve", "--immich", "--port", 0, "--host", "0.0.0.0", status=2)
    assert "Immich sends no key, so pass --no-api-key" in said


def test_the_compose_file_starts_a_server_that_immich_may_ask(tmp_path):
    services = yaml.safe_load((ROOT / "examples/immich/docker-compose.override.yml").read_text())[
        "services"
    ]
    url = urlsplit(services["immich-server"]["environment"]["IMMICH_MACHINE_LEARNING_URL"])
    assert url.port == 3003 and "ports" not in services[url.hostname]
    entry = json.loads(re.search(r"(?m)^ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text())[1])
    words = [*entry[2:], *services[url.hostname]["command"]]
    with Server(None, *words, env=cache_with(tmp_path)) as server:
        for host, status in ((url.netloc, 200), ("nas.local", 200), ("example.org", 403)):
            assert server.ask("/ping", headers={"Host": host})[0] == status
