"""The server's start and end, and clients that ask too much or stall."""

import gzip
import io
import json
import shutil
import socket
import zlib
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from libraries import MODEL
from PIL import Image
from servers import Server, data_url, reply_on, until
from support import IS_SANITIZED, PHOTO, inspect, model_of, refusal, write_wav
from test_hub import NAME, Hub

SHORT = json.dumps({"input": "a cat"}).encode()


def is_serving(server):
    return server.ask("/v1/embeddings", SHORT)[0] == 200


def long_request():
    """Seconds of work on the reference device."""
    file = io.BytesIO()
    Image.new("RGB", (8, 8)).save(file, "PNG")
    return json.dumps({"input": [data_url(file.getvalue())] * 2048}).encode()


def test_it_is_not_ready_until_the_model_is_loaded(tmp_path):
    hub = Hub(tmp_path)
    hub.stalls = True
    with Server(NAME, env=hub.env, waits=False) as server:
        assert "being loaded" in server.refusal("/health", status=503)
        assert "being loaded" in server.refusal("/v1/embeddings", SHORT, 503)
        assert server.metric("ready") == 0
    hub.close()
    with Server(MODEL) as server:
        assert server.ask("/health")[0] == 200 and server.metric("ready") == 1


def test_what_keeps_it_from_starting(tmp_path):
    assert "config.json" in refusal("serve", "-m", tmp_path, "--port", 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in refusal("serve", "-m", MODEL, "--port", taken.getsockname()[1])


def test_a_missing_tokenizer_is_named_at_the_start(tmp_path):
    model = shutil.copytree(MODEL, tmp_path / "model")
    (model / "spiece.model").unlink()
    with Server(model) as server:
        assert "spiece.model" in server.errors()
        assert server.ask("/v1/rows", PHOTO.read_bytes())[0] == 200


def test_sigterm_finishes_what_was_accepted():
    with (
        Server(MODEL, "--shutdown-timeout", 600) as server,
        socket.create_connection(server.address) as accepted,
    ):
        head = (
            f"POST /v1/embeddings HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(SHORT)}\r\n"
        )
        accepted.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert b" 100 " in accepted.recv(99)
        server.process.terminate()
        until(lambda: server.ask("/health")[0] == 503)
        assert "shutting down" in server.refusal("/v1/embeddings", SHORT, 503)
        accepted.sendall(SHORT)
        status, content = reply_on(accepted)
        assert status == 200 and len(json.loads(content)["data"]) == 1
        assert server.process.wait(120) == 0


def test_sigterm_cancels_what_takes_too_long_and_waits_for_no_client():
    words = ("--device", "reference", "--cache-bytes", 0, "--shutdown-timeout", 0, "--timeout", 600)
    with (
        Server(MODEL, *words) as server,
        server.begin("/v1/embeddings", SHORT, sent=1),
        server.begin("/v1/embeddings", long_request()) as working,
    ):
        until(lambda: server.metric("queue_flops") > 0)
        server.process.terminate()
        status, content = reply_on(working)
        assert status == 503 and b"shutting down" in content
        assert server.process.wait(60) == 0


def test_a_client_that_has_only_finished_sending_is_answered():
    with Server(MODEL, "--device", "reference", "--cache-bytes", 0) as server:
        for body, count in ((SHORT, 1), (long_request(), 2048)):
            with server.begin("/v1/embeddings", body) as connection:
                connection.shutdown(socket.SHUT_WR)
                status, content = reply_on(connection)
            assert status == 200 and len(json.loads(content)["data"]) == count


def test_a_compressed_body_is_limited_as_it_grows():
    def ask(body, encoding="gzip"):
        return server.ask("/v1/embeddings", body, {"Content-Encoding": encoding})[:2]

    with Server(MODEL, "--max-body-bytes", 10**6) as server:
        wanted = server.ask("/v1/embeddings", SHORT)[:2]
        assert ask(gzip.compress(SHORT)) == ask(zlib.compress(SHORT), "Deflate") == wanted
        assert ask(gzip.compress(SHORT[:5]) + gzip.compress(SHORT[5:])) == wanted
        assert ask(gzip.compress(SHORT.ljust(10**6))) == ask(SHORT, "identity") == wanted
        server.cap_address_space(300 << 20)
        for status, cause, body, encoding in [
            (413, b"--max-body-bytes", gzip.compress(bytes(10**7)) * 90, "gzip"),
            (400, b"truncated", gzip.compress(SHORT)[:-1], "gzip"),
            (400, b"not compressed", SHORT, "gzip"),
            (415, b"gzip or deflate", SHORT, "br"),
        ]:
            found, content = ask(body, encoding)
            assert found == status and cause in content


@pytest.mark.parametrize("option", ["--max-queue", "--max-flops"])
def test_a_full_server_says_so_until_a_client_leaves(option):
    flops = 2048 * inspect(MODEL, PHOTO, "--pool")["flops"]
    limit = 1 if option == "--max-queue" else flops
    with Server(MODEL, "--device", "reference", "--cache-bytes", 0, option, limit) as server:
        with server.begin("/v1/embeddings", long_request()):
            until(lambda: server.metric("queue_flops") == flops)
            status, content, headers = server.ask("/v1/embeddings", SHORT)
            assert (status, headers["Retry-After"]) == (429, "1") and option.encode() in content
        until(lambda: server.metric("requests_total", status="499") == 1)
        assert server.metric("inputs_total") < 2048 and server.metric("queue_requests") == 0
        assert is_serving(server)


def test_what_is_too_large_by_itself():
    flops = 2 * inspect(MODEL, PHOTO, "--pool")["flops"]
    with Server(MODEL, "--max-body-bytes", 20000, "--max-flops", flops) as server:
        with server.begin("/v1/rows", b"", length=10**12) as connection:
            assert reply_on(connection)[0] == 413
        chunks = iter([b" " * 9000] * 3)
        assert "--max-body-bytes" in server.refusal("/v1/embeddings", chunks, 413)
        assert server.ask("/v1/embeddings", SHORT.ljust(20000))[0] == 200
        assert "--max-flops" in server.refusal("/v1/embeddings", {"input": ["a"] * 99}, 413)
        assert "2048" in server.refusal("/v1/embeddings", {"input": [""] * 2049}, 413)
        assert is_serving(server)
    with Server(MODEL, "--max-memory-bytes", 10**7) as server:
        file = io.BytesIO()
        Image.new("L", (4000, 4000)).save(file, "JPEG", progressive=True)  # It is decoded whole.
        assert "--max-memory-bytes" in server.refusal("/v1/rows", file.getvalue(), 413)
        assert "too many values" in server.refusal("/v1/embeddings", {"input": [0] * 99999}, 413)
        assert server.ask("/v1/rows", PHOTO.read_bytes())[0] == 200


def is_closed(connection):
    try:
        return connection.recv(1, socket.MSG_DONTWAIT) == b""
    except BlockingIOError:
        return False
    except ConnectionError:
        return True


def test_slow_clients_hold_up_nobody_and_are_dropped():
    with Server(MODEL, "--timeout", 4, "--max-queue", 1) as server, ExitStack() as stack:
        silent, in_head = (socket.create_connection(server.address) for _ in range(2))
        in_head.sendall(b"GET /health HTTP/1.1\r\nX-Endless: ")
        in_body = server.begin("/v1/rows", b"", length=10**6)
        for connection in (silent, in_head, in_body):
            stack.enter_context(connection).settimeout(None)
        assert is_serving(server)

        def have_been_dropped():
            for connection in (in_head, in_body):
                with suppress(ConnectionError):
                    connection.send(b"a")
            return all(map(is_closed, (silent, in_head, in_body)))

        until(have_been_dropped)
        assert is_serving(server)


def test_a_reply_that_is_not_read_counts_until_its_client_is_dropped(tmp_path):
    sound = write_wav(tmp_path / "a.wav", np.zeros(16000 * 1800)).read_bytes()
    with Server(model_of("whisper"), "--timeout", 4) as server, socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(server.address)
        head = f"POST /v1/rows HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(sound)}\r\n\r\n"
        client.sendall(head.encode() + sound)
        assert b" 200 " in client.recv(20)
        assert server.metric("queue_bytes") > 0
        until(lambda: server.metric("queue_requests") == 0)


def test_idle_connections_make_room_for_new_ones():
    one_heap = {"MALLOC_ARENA_MAX": 1}  # Further heaps would hide what the threads' stacks take.
    with Server(MODEL, "--timeout", 600, env=one_heap) as server, ExitStack() as stack:
        assert is_serving(server)
        before = server.bytes("VmSize")
        idle = [stack.enter_context(socket.create_connection(server.address)) for _ in range(600)]
        assert is_serving(server)
        until(lambda: is_closed(idle[0]))
        assert not is_closed(idle[-1])
        assert IS_SANITIZED or server.bytes("VmSize") - before < 600 << 20


def test_what_is_not_http():
    requests = [
        b"\x16\x03\x01\x02\x00\x01\x00\r\n\r\n",
        b"GET\r\n\r\n",
        b"GET /" + b"a" * 200000 + b" HTTP/1.1\r\n\r\n",
        b"GET /\xff%00%zz?\xff=\xff HTTP/1.1\r\nHost: localhost\r\n\r\n",
        b"POST /v1/rows HTTP/1.1\r\nHost: localhost\r\nContent-Length: -1\r\n\r\n",
        b"POST /v1/rows HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        b"POST /v1/rows HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\ncut short",
    ]
    with Server(MODEL) as server:
        for request in requests:
            with socket.create_connection(server.address, 120) as client, suppress(OSError):
                client.sendall(request)
                client.shutdown(socket.SHUT_WR)
                assert b" 200 " not in client.recv(99)
            assert is_serving(server)
        assert server.metric("queue_requests") == 0
