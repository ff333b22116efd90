"""Texts and JSON that would cost the server far more than their size."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from libraries import MODEL
from servers import Server, until
from support import IS_SANITIZED, VECTORS, edit_json, inspect, refusal, with_text
from test_server import embedded

MIB = 1 << 20
MODELS = {
    **{name: with_text(name) for name in ("siglip", "siglip2", "clip")},
    **{name: VECTORS / name / "model" for name in ("open-clip-siglip", "embedding-gemma2")},
}
# Each of these took quadratic time, or gives few tokens for its length.
RUNS = ["鿐", "\u0301\u0316", " ", "!", "\x01 ", "鿐" * 400 + " ", "! " + "!" * 300]


def filled(run, size=MIB - 99):
    return run * (size // len(run.encode()))


def is_cheap(server, before, seconds):
    """Counts the server's own CPU time, which a busy machine does not stretch."""
    return server.cpu_seconds() - before < seconds * (20 if IS_SANITIZED else 1)


@pytest.mark.parametrize("name", MODELS)
def test_a_long_run_costs_little_and_leaves_the_words_around_it(name):
    with Server(MODELS[name]) as server:
        for run in RUNS:
            before = server.cpu_seconds()
            texts = [f"a red{filled(run, size)}kite" for size in (MIB - 99, 90_000)]
            long, short = embedded(server, {"input": texts})
            assert np.array_equal(long, short) and is_cheap(server, before, 5), run
        assert IS_SANITIZED or server.bytes("VmHWM") < 200 * MIB


@pytest.mark.parametrize("name", ["siglip", "open-clip-siglip"])
def test_what_is_skipped_of_a_run_changes_no_token(name):
    def tokens(length):
        run = "!" * length
        texts = [f"a{run}b", f"a{run} {run}b", f"a{' ' * length}b", f"a{run}{'鿐' * length}{run}b"]
        return [inspect(MODELS[name], "--text", text)["tokens"] for text in texts]

    assert tokens(9000) == tokens(3) and len({tuple(ids) for ids in tokens(3)}) == 3


def test_many_long_texts_at_once_stay_within_the_memory():
    body = {"input": filled("a red kite ")}
    with Server(MODEL) as server, ThreadPoolExecutor(24) as clients:
        wanted = embedded(server, {"input": "a red kite " * 99})
        server.cap_address_space(3 << 30)
        for found in clients.map(lambda _: embedded(server, body), range(24)):
            assert np.array_equal(found, wanted)
        assert len(embedded(server, {"input": [body["input"]] * 24})) == 24
        assert IS_SANITIZED or server.bytes("VmHWM") < 400 * MIB


def test_parsing_and_tokenizing_are_counted_before_they_are_done():
    with Server(MODEL, "--max-memory-bytes", 20 * MIB, "--max-flops", 5e10) as server:
        assert server.ask("/v1/embeddings", b'{"input": "a"}'.ljust(2 * MIB))[0] == 200
        assert "--max-memory-bytes" in server.refusal("/v1/embeddings", b"?" * 4 * MIB, 413)
        for size, option in ((200_000, "--max-memory-bytes"), (MIB, "--max-flops")):
            assert option in server.refusal("/v1/embeddings", {"input": " " * size}, 413)
        assert server.metric("queue_bytes") == 0


def test_no_json_takes_quadratic_time():
    keys = ",".join(f'"{"k" * 1300}{number}":0' for number in range(30_000))
    members = ",".join(f'"{number}":"{"v" * 60_000}"' for number in range(64))
    with Server(MODEL) as server:
        server.cap_address_space(1 << 30)
        for body, cause in [
            ("{" + keys + "}", "too long a name"),
            (json.dumps(dict.fromkeys(range(30_000))), "too many fields"),
            ("[" + "{}," * 65_000 + "{}]", "an object"),
            ('{"a":' * 15 + "{" + members + "}" * 16, "no such field"),
        ]:
            before = server.cpu_seconds()
            assert cause in server.refusal("/v1/embeddings", body.encode())
            assert is_cheap(server, before, 4)


def with_added_tokens(folder, contents):
    model = shutil.copytree(with_text("siglip2"), folder / "model")
    path = model / "tokenizer.json"
    more = [{"id": id_, "content": text} for text, id_ in contents.items()]
    edit_json(path, {"added_tokens": json.loads(path.read_text())["added_tokens"] + more})
    return model


def test_a_tokenizer_with_100000_added_tokens(tmp_path):
    model = with_added_tokens(tmp_path, {f"<{number}": 9 + number % 7 for number in range(100_000)})
    # The longest token wins: <99999 and not <9, and <12 where the text goes on with no digit.
    assert inspect(model, "--text", "<999999<12<0")["tokens"][::2][:2] == [
        9 + 99_999 % 7,
        9 + 12 % 7,
    ]
    with Server(model) as server:
        embedded(server, {"input": ["<" * 700] * 200})
        assert is_cheap(server, 0, 10)
    long = with_added_tokens(tmp_path / "long", {"a" * 257: 9})
    assert "over 256 bytes" in refusal("inspect", long, "--text", "a")


def test_a_short_query_passes_long_texts_and_a_hang_up_stops_those():
    worst = json.dumps({"input": [filled("!")] * 60}).encode()
    with Server(MODEL) as server:
        with server.begin("/v1/embeddings", worst), server.begin("/v1/embeddings", worst):
            until(lambda: server.metric("queue_flops") > 0 and server.metric("queue_requests") == 2)
            assert len(embedded(server, {"input": "kite"})) == 1
            assert server.metric("queue_requests") == 2
        until(lambda: server.metric("requests_total", status="499") == 2)
        assert server.metric("inputs_total") == 1


def test_a_short_query_passes_many_thousands_of_others():
    bodies = [{"input": [f"{i} {number % 2}" for i in range(2048)]} for number in range(24)]
    with Server(with_text("clip")) as server, ThreadPoolExecutor(len(bodies)) as clients:
        embedded(server, {"input": [f"{i} 2" for i in range(2048)]})
        alone = server.cpu_seconds()
        replies = [clients.submit(embedded, server, body) for body in bodies]
        until(lambda: server.metric("inputs_total") > 2048)
        assert len(embedded(server, {"input": "kite"})) == 1
        assert not all(reply.done() for reply in replies)
        first, *_, last_but_one, _ = (reply.result() for reply in replies)
        assert np.array_equal(first, last_but_one)
        assert server.cpu_seconds() < 3 * len(bodies) * alone
        assert np.array_equal(
            first[[0, 64, 2047]], embedded(server, {"input": ["0 0", "64 0", "2047 0"]})
        )
