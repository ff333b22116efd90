"""The hub client, against a mock on loopback."""

import contextlib
import hashlib
import re
import shutil
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import huggingface_hub
import numpy as np
import pytest
from support import PHOTO, VECTORS, copy_checkpoint, encode, inspect, model_of, refusal, run
from test_layouts import split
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
            with contextlib.suppress(ConnectionError):  # Whoever reads a header hangs up after it.
                self.wfile.write(body)

    def do_GET(self):
        hub = self.server.hub
        revision, name = map(unquote, self.path.split("/", 5)[4:])
        hub.requests.append((self.server, self.command, name, self.headers))
        hub.revisions.append(revision)
        if hub.pauses and self.server is hub.storage:
            hub.closed.wait(hub.pauses.pop())
        if hub.stalls:
            return hub.closed.wait()
        if hub.scripted:
            return self.reply(*hub.scripted.pop(0))
        if name in hub.refused:
            return self.reply(hub.refused[name], {"X-Repo-Commit": hub.commit})
        if revision not in (hub.commit, "main", "refs/pr/1"):
            return self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        if name not in hub.files and hub.is_terse:
            return self.reply(404, {})
        if name not in hub.files:
            return self.reply(404, {"X-Repo-Commit": hub.commit, "X-Error-Code": "EntryNotFound"})
        data = hub.files[name]
        is_small = name.endswith(".json")
        blob = b"blob %d\0" % len(data) + data
        tag = f'"{(hashlib.sha1(blob) if is_small else hashlib.sha256(data)).hexdigest()}"'
        if self.server is hub.front and not is_small:
            return self.reply(
                302,
                {
                    "X-Repo-Commit": hub.commit,
                    "X-Linked-Etag": tag,
                    "X-Linked-Size": len(data),
                    "Location": url_of(hub.storage) + self.path,
                },
            )
        if name in hub.spoilt:
            data = data[:-1] + bytes([data[-1] ^ 1])
        first = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.resumes else 0
        headers = {"X-Repo-Commit": hub.commit, "ETag": tag, "Content-Length": len(data) - first}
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
        self.commit, self.revisions, self.pauses = COMMIT, [], []
        self.refused, self.spoilt, self.stalls, self.closed = {}, set(), False, threading.Event()
        self.is_terse = False  # As some mirrors are, it then says nothing of a missing file.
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
            "HUGGINGFACE_HUB_CACHE": "",
            "HF_HUB_OFFLINE": "",
            "TRANSFORMERS_OFFLINE": "",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "",
            "HF_HUB_DISABLE_SYMLINKS": "",
            "HUGGING_FACE_HUB_TOKEN": "",
            "HF_TOKEN": "secret",
            "no_proxy": "*",
        }

    def close(self):
        self.closed.set()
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


def fetch(hub, name=NAME, **variables):
    return run("encode", "-m", name, PHOTO, env=hub.env | variables)


def assert_fetches_the_gguf(hub):
    assert np.array_equal(encode(GGUF, PHOTO, env=hub.env), encode(model_of("gemma3"), PHOTO))


def test_only_the_encoders_shards_are_fetched_and_only_once(hub):
    for _ in range(2):
        assert np.array_equal(
            encode(NAME, PHOTO, env=hub.env), encode(model_of("llava").parent / "hf", PHOTO)
        )
    assert sorted(hub.downloads()) == ["projector.safetensors", "tower.safetensors"]


@pytest.mark.parametrize(
    ("name", "family"),
    [
        (f"hf-hub:{NAME}", "llava"),
        (f"https://huggingface.co/{NAME}/", "llava"),
        (f"https://hf.co/{NAME}/tree/{COMMIT}?library=transformers", "llava"),
        (f"https://huggingface.co/{NAME}/blob/main/config.json", "llava"),
        (f"https://huggingface.co/{NAME}/resolve/main/sub/mm.gguf?download=true", "gemma3"),
    ],
)
def test_the_names_of_other_libraries_and_the_hubs_addresses(hub, name, family):
    hub.files["sub/mm.gguf"] = model_of("gemma3").read_bytes()
    assert inspect(name, env=hub.env)["picture"]["family"] == family


def test_an_address_elsewhere_is_not_fetched(hub):
    said = refusal("inspect", f"{url_of(hub.front)}/{NAME}", env=hub.env)
    assert "not the address of a model" in said and not hub.requests


@pytest.mark.parametrize("is_terse", [False, True])
def test_a_repository_without_a_config_json(hub, is_terse):
    model = VECTORS / "open-clip/model"
    hub.files, hub.is_terse = {path.name: path.read_bytes() for path in model.iterdir()}, is_terse
    for variables in ({}, {"HF_HUB_OFFLINE": "1"}):
        assert np.array_equal(encode(NAME, PHOTO, env=hub.env | variables), encode(model, PHOTO))


def test_the_cache_is_the_standard_one(hub):
    fetch(hub)
    path = huggingface_hub.try_to_load_from_cache(NAME, "tower.safetensors", cache_dir=hub.cache)
    assert path.endswith(f"snapshots/{COMMIT}/tower.safetensors")


def test_the_token_stays_with_the_hub(hub):
    assert_fetches_the_gguf(hub)
    seen = {
        (server is hub.front, headers["Authorization"]) for server, _, _, headers in hub.requests
    }
    assert seen == {(True, "Bearer secret"), (False, None)}


@pytest.mark.exhaustive
def test_long_work_shows_progress_off_a_terminal(hub):
    hub.files["large.gguf"] = model_of("gemma3").read_bytes() + bytes(1_000_000)
    hub.pauses = [10]
    result = run("encode", "-m", f"{NAME}:large.gguf", PHOTO, env=hub.env, keeps_progress=True)
    assert re.search(r"(?m)^percepta: \d+% done: downloading large.gguf", result.stderr)
    assert result.returncode == 0 and "\033" not in result.stderr


def test_a_hub_is_trusted_only_by_its_certificate(hub, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    accept = hub.front.get_request

    def accept_securely():
        connection, address = accept()
        return context.wrap_socket(connection, server_side=True), address

    hub.front.get_request = accept_securely
    endpoint = url_of(hub.front).replace("http", "https")
    assert "in SSL_CERT_FILE" in fetch(hub, GGUF, HF_ENDPOINT=endpoint, SSL_CERT_FILE="").stderr
    assert fetch(hub, GGUF, HF_ENDPOINT=endpoint, SSL_CERT_FILE=certificate).returncode == 0


def test_a_cut_download_resumes(hub):
    hub.cuts = [1000, 5000]
    assert_fetches_the_gguf(hub)
    assert [
        headers["Range"] for server, _, _, headers in hub.requests if server is hub.storage
    ] == [None, "bytes=1000-", "bytes=6000-"]


def test_a_later_run_resumes_too(hub):
    hub.cuts = [1000, 0, 0, 0, 0]
    assert "run again to resume" in fetch(hub, GGUF).stderr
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


@pytest.mark.parametrize("variable", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_offline(variable, hub):
    offline = hub.env | {variable: "1"}
    assert f"{variable} is set" in refusal("inspect", NAME, env=offline)
    fetch(hub)
    hub.requests.clear()
    assert inspect(NAME, env=offline)["family"] == "llava"
    assert hub.requests == []
    hub.close()
    result = run("inspect", NAME, env=hub.env)
    assert result.returncode == 0 and "the cached copy is used" in result.stderr


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((401, {}), "wrong or has expired"),
        ((404, {}), "check the name"),
        ((403, {"X-Error-Code": "GatedRepo"}), "accept its terms"),
        ((200, {"X-Repo-Commit": "../../out", "ETag": "a"}), "valid commit"),
        ((200, {"X-Repo-Commit": COMMIT, "ETag": "../../out"}), "valid commit"),
    ],
)
def test_refusals_name_their_cause(reply, cause, hub):
    hub.scripted = [reply]
    assert cause in refusal("inspect", NAME, env=hub.env)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [({"HF_TOKEN": ""}, "set HF_TOKEN"), ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, "unset HF_HUB_")],
)
def test_a_401_without_a_token(variables, cause, hub):
    hub.scripted = [(401, {})]
    assert cause in refusal("inspect", NAME, env=hub.env | variables)


@pytest.mark.parametrize(
    ("variables", "sent"),
    [
        ({"HF_TOKEN": ""}, "Bearer saved"),
        ({"HUGGING_FACE_HUB_TOKEN": "older"}, "Bearer secret"),
        ({"HF_TOKEN": "", "HUGGING_FACE_HUB_TOKEN": "older"}, "Bearer older"),
        ({"HF_TOKEN": "", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "tRUE"}, None),
        ({"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"}, None),
    ],
)
def test_which_token_is_sent(variables, sent, hub):
    hub.cache.mkdir(parents=True)
    (hub.cache.parent / "token").write_text("saved\n")
    assert fetch(hub, GGUF, **variables).returncode == 0
    assert {h["Authorization"] for server, _, _, h in hub.requests if server is hub.front} == {sent}


def test_a_cache_without_links(hub):
    for _ in range(2):
        assert fetch(hub, HF_HUB_DISABLE_SYMLINKS="1").returncode == 0
    assert len(hub.downloads()) == 2 and not any(p.is_symlink() for p in hub.cache.rglob("*"))
    assert huggingface_hub.try_to_load_from_cache(NAME, "tower.safetensors", cache_dir=hub.cache)
    assert not any(hub.cache.glob("*/blobs/*"))


def test_variables_within_a_path(hub, tmp_path):
    fetch(hub, GGUF, HF_HOME="${DISK}/$PART-$UNSET_NAME", DISK=tmp_path, PART="hf")
    assert (tmp_path / "hf-$UNSET_NAME/hub/models--owner--model").is_dir()


def test_names_that_are_not_there(hub):
    assert "no such file" in refusal("inspect", f"{NAME}:absent.gguf", env=hub.env)
    assert "inside the repository" in refusal("inspect", f"{NAME}:../../out.gguf", env=hub.env)


@pytest.mark.parametrize("name", ["config.json", "tower.safetensors"])
def test_what_lacks_its_digest_never_enters_the_cache(name, hub):
    hub.spoilt = {name}
    result = fetch(hub)
    assert result.returncode == 1 and f"{name} had the wrong checksum" in result.stderr
    assert not list(hub.cache.rglob(name))
    hub.spoilt = set()
    assert fetch(hub).returncode == 0


def test_a_bad_partial_download_is_begun_again(hub):
    hub.cuts = [1000, 0, 0, 0, 0]
    fetch(hub, GGUF)
    (draft,) = hub.cache.rglob("*.incomplete")
    draft.write_bytes(bytes(1000))
    assert_fetches_the_gguf(hub)


def test_a_bare_404_is_not_remembered(hub):
    hub.refused = {"preprocessor_config.json": 404}
    assert fetch(hub).returncode == 1
    hub.refused = {}
    assert fetch(hub).returncode == 0


def test_a_failed_update_keeps_the_cache_as_it_was(hub):
    fetch(hub)
    hub.commit = "1" * 40
    hub.files["config.json"] += b" "
    hub.refused = {"tower.safetensors": 403}
    result = fetch(hub)
    assert result.returncode == 0 and "the cached copy is used" in result.stderr
    assert fetch(hub, HF_HUB_OFFLINE="1").returncode == 0
    reference = hub.cache / "models--owner--model/refs/main"
    assert reference.read_text() == COMMIT
    hub.refused = {}
    assert fetch(hub).stderr == "" and reference.read_text() == hub.commit


@pytest.mark.parametrize(
    "reply",
    [
        *[(status, {}) for status in (401, 403, 404, 407)],
        (200, {"Content-Type": "text/html"}),
        (429, {"RateLimit": '"resolvers";r=0;t=200'}),
    ],
)
def test_a_whole_cache_serves_whatever_the_hub_says(reply, hub):
    fetch(hub)
    hub.scripted = [reply]
    result = fetch(hub)
    assert result.returncode == 0 and "the cached copy is used" in result.stderr


def test_a_cache_that_cannot_be_written_to(hub):
    fetch(hub)
    # Files in the place of folders stop root too.
    for folder in (hub.cache / ".locks", hub.cache / "models--owner--model/.no_exist"):
        shutil.rmtree(folder)
        folder.touch()
    result = fetch(hub)
    assert (result.returncode, result.stderr) == (0, "")
    hub.commit = "1" * 40
    result = fetch(hub)
    assert result.returncode == 0 and "the cached copy is used" in result.stderr


def test_a_hub_that_stalls(hub):
    hub.stalls = True
    assert "Timeout was reached" in fetch(hub, HF_HUB_ETAG_TIMEOUT=1).stderr
    assert len(hub.requests) == 1


def test_a_rate_limit_is_waited_for_or_named(hub):
    hub.scripted = [(429, {"RateLimit": '"api";r=0;t=9000'})]
    assert "try again in 9000 s" in fetch(hub).stderr
    hub.scripted = [(429, {"RateLimit": '"api";r=0;t=0', "Retry-After": 9000})]
    assert fetch(hub).returncode == 0


def test_revisions(hub):
    assert fetch(hub, f"{NAME}@refs/pr/1").returncode == 0
    assert hub.revisions[0] == "refs/pr/1"
    assert huggingface_hub.try_to_load_from_cache(NAME, "config.json", hub.cache, "refs/pr/1")
    assert fetch(hub, HF_HUB_OFFLINE="1").returncode == 1
    hub.requests.clear()
    assert fetch(hub, f"{NAME}@{COMMIT}").returncode == 0 and hub.requests == []
    assert fetch(hub, GGUF.replace(":", f"@{COMMIT}:")).returncode == 0
    assert "no branch, tag or commit 'v9'" in fetch(hub, f"{NAME}@v9").stderr
    assert "must follow the @" in fetch(hub, f"{NAME}@../../x").stderr


def test_paths_with_a_tilde(hub, tmp_path):
    (tmp_path / "saved").write_text("other\n")
    variables = {"HOME": tmp_path, "HF_HOME": "~/x", "HF_TOKEN": "", "HF_TOKEN_PATH": "~/saved"}
    assert fetch(hub, **variables).returncode == 0
    assert (tmp_path / "x/hub/models--owner--model").is_dir()
    assert hub.requests[0][3]["Authorization"] == "Bearer other"


@pytest.mark.parametrize("server", ["front", "storage"])
def test_an_absolute_redirect(server, hub):
    target = getattr(hub, server)
    hub.scripted = [(308, {"Location": f"{url_of(target)}/{NAME}/resolve/main/config.json"})]
    assert fetch(hub).returncode == 0
    asked, _, _, headers = hub.requests[1]
    assert asked is target and ("Authorization" in headers) == (server == "front")


@pytest.mark.parametrize("resumes", [True, False])
@pytest.mark.parametrize("name", [NAME, GGUF, f"{NAME}:granite.gguf"])
def test_inspect_downloads_no_weights(name, resumes, hub):
    hub.resumes = resumes
    hub.files["granite.gguf"] = model_of("granite-vision").read_bytes()
    said = inspect(name, PHOTO, env=hub.env)
    kept = [path.name for path in hub.cache.glob("*/snapshots/*/*")]
    assert all(name.endswith(".json") for name in kept) and not list(hub.cache.rglob("main"))
    assert len(encode(name, PHOTO, env=hub.env)) == said["rows"]


def test_a_split_gguf(hub, tmp_path):
    parts = split(tmp_path)
    hub.files |= {f"q8/{part.name}": part.read_bytes() for part in parts}
    rows = encode(f"{NAME}:q8/{parts[0].name}", PHOTO, env=hub.env)
    assert np.array_equal(rows, encode(model_of("gemma3"), PHOTO))
