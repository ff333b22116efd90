"""The hub client, against a mock on loopback."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import huggingface_hub
import numpy as np
import pytest
from support import PHOTO, copy_checkpoint, encode, inspect, model_of, refusal, run
from test_models import shard

NAME = "owner/model"
COMMIT = "c0ffee" + "0" * 34


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server.hub
        name = unquote(self.path).split("/", 5)[-1]
        hub.requests.append((self.server, self.command, name, self.headers))
        if hub.scripted:
            return self.reply(*hub.scripted.pop(0))
        if name not in hub.files:
            return self.reply(404, {"X-Repo-Commit": COMMIT})
        data = hub.files[name]
        tag = f'"{hashlib.sha256(data).hexdigest()}"'
        if self.server is hub.front and not name.endswith(".json"):
            return self.reply(
                302,
                {
                    "X-Repo-Commit": COMMIT,
                    "X-Linked-Etag": tag,
                    "X-Linked-Size": len(data),
                    "Location": url_of(hub.storage) + self.path,
                },
            )
        first = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.resumes else 0
        headers = {"X-Repo-Commit": COMMIT, "ETag": tag, "Content-Length": len(data) - first}
        if first:
            headers["Content-Range"] = f"bytes {first}-{len(data) - 1}/{len(data)}"
        sent = hub.cuts.pop(0) if hub.cuts and self.server is hub.storage else len(data)
        return self.reply(206 if first else 200, headers, data[first : first + sent])

    do_HEAD = do_GET


def url_of(server):
    return f"http://127.0.0.1:{server.server_port}"


class Hub:
    """Like the real one, it sends large files from another host."""

    def __init__(self, folder):
        self.files = {
            path.name: path.read_bytes()
            for path in shard(copy_checkpoint("llava", folder)).iterdir()
        }
        self.files["in folder/mm#proj.gguf"] = model_of("gemma3").read_bytes()
        self.requests, self.scripted, self.cuts, self.resumes = [], [], [], True
        self.front, self.storage = (
            ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)
        )
        for server in (self.front, self.storage):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.cache = folder / "home/hub"
        self.env = {
            "HF_ENDPOINT": url_of(self.front),
            "HF_HOME": folder / "home",
            "HF_HUB_CACHE": "",
            "HF_HUB_OFFLINE": "",
            "HF_TOKEN": "secret",
            "no_proxy": "*",
        }

    def close(self):
        for server in (self.front, self.storage):
            server.shutdown()
            server.server_close()

    def downloads(self):
        return [name for server, _, name, _ in self.requests if server is self.storage]


@pytest.fixture
def hub(tmp_path):
    mock = Hub(tmp_path)
    yield mock
    mock.close()


GGUF = f"{NAME}:in folder/mm#proj.gguf"


def assert_fetches_the_gguf(hub):
    assert np.array_equal(encode(GGUF, PHOTO, env=hub.env), encode(model_of("gemma3"), PHOTO))


def test_only_the_encoders_shards_are_fetched_and_only_once(hub):
    for _ in range(2):
        assert np.array_equal(
            encode(NAME, PHOTO, env=hub.env), encode(model_of("llava").parent / "hf", PHOTO)
        )
    assert sorted(hub.downloads()) == ["projector.safetensors", "tower.safetensors"]


def test_the_cache_is_the_standard_one(hub):
    inspect(NAME, env=hub.env)
    path = huggingface_hub.try_to_load_from_cache(NAME, "tower.safetensors", cache_dir=hub.cache)
    assert path.endswith(f"snapshots/{COMMIT}/tower.safetensors")


def test_the_token_stays_with_the_hub(hub):
    assert_fetches_the_gguf(hub)
    seen = {
        (server is hub.front, headers["Authorization"]) for server, _, _, headers in hub.requests
    }
    assert seen == {(True, "Bearer secret"), (False, None)}


def test_a_cut_download_resumes(hub):
    hub.cuts = [1000, 5000]
    assert_fetches_the_gguf(hub)
    assert [
        headers["Range"] for server, _, _, headers in hub.requests if server is hub.storage
    ] == [None, "bytes=1000-", "bytes=6000-"]


def test_a_later_run_resumes_too(hub):
    hub.cuts = [1000, 0, 0, 0, 0]
    assert "run again to resume" in refusal("inspect", GGUF, env=hub.env)
    assert_fetches_the_gguf(hub)
    assert hub.requests[-1][3]["Range"] == "bytes=1000-"


def test_a_server_that_cannot_resume(hub):
    hub.cuts, hub.resumes = [1000], False
    assert_fetches_the_gguf(hub)


def test_a_busy_hub_and_a_renamed_repository(hub):
    hub.scripted = [
        (429, {"Retry-After": 0}),
        (307, {"Location": "/new/name/resolve/main/in%20folder/mm%23proj.gguf"}),
        (503, {"Retry-After": 0}),
    ]
    assert_fetches_the_gguf(hub)


def test_two_processes_share_one_download(hub):
    hub.cuts = [0, 0]  # The pause between attempts keeps the first at it while the second starts.
    with ThreadPoolExecutor() as pool:
        list(pool.map(assert_fetches_the_gguf, [hub, hub]))
    assert len(hub.downloads()) == 3


def test_offline(hub):
    offline = hub.env | {"HF_HUB_OFFLINE": "1"}
    assert "HF_HUB_OFFLINE is set" in refusal("inspect", NAME, env=offline)
    inspect(NAME, env=hub.env)
    hub.requests.clear()
    assert inspect(NAME, env=offline)["family"] == "llava"
    assert hub.requests == []
    hub.close()
    result = run("inspect", NAME, env=hub.env)
    assert result.returncode == 0 and "the cached copy is used" in result.stderr


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((401, {}), "set HF_TOKEN"),
        ((404, {}), "check the name"),
        ((403, {"X-Error-Code": "GatedRepo"}), "accept its terms"),
        ((200, {"X-Repo-Commit": "../../out", "ETag": "a"}), "valid commit"),
        ((200, {"X-Repo-Commit": COMMIT, "ETag": "../../out"}), "valid commit"),
    ],
)
def test_refusals_name_their_cause(reply, cause, hub):
    hub.scripted = [reply]
    assert cause in refusal("inspect", NAME, env=hub.env)


def test_names_that_are_not_there(hub):
    assert "no such file" in refusal("inspect", f"{NAME}:absent.gguf", env=hub.env)
    assert "inside the repository" in refusal("inspect", f"{NAME}:../../out.gguf", env=hub.env)
