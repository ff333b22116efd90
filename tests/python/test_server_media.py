"""Small files that take long to plan, decode or draw must hold up no other client."""

import io
import json
import os
import resource
import select
import shutil
import signal
import socket
import struct
import time
import zlib
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from documents import COLOURED_PAGES, box, lines, write_pdf
from libraries import MODEL, indexing
from PIL import Image
from safetensors.numpy import load
from servers import Server, data_url, reply_on
from support import IS_SANITIZED, PHOTO, SPEECH, encode, ffmpeg, model_of, succeed, write_wav

# Each long request below is minutes of work, so this deadline can be generous.
SECONDS = 20
WORD = json.dumps({"input": "kite"}).encode()
EVERY_FRAME = "/v1/rows?pool=true&fps=1&max_frames=4000"


@contextmanager
def capped_server(model, *words):
    """The server and its children have 6 GiB of address space each, and it may fill 1.5 GiB."""
    with Server(model, "--threads", 2, "--cache-bytes", 0, *words) as server:
        if not IS_SANITIZED:
            resource.prlimit(server.process.pid, resource.RLIMIT_AS, (6 << 30, 6 << 30))
        yield server
        assert IS_SANITIZED or server.bytes("VmHWM") < 1536 << 20


def soon(condition):
    deadline = time.monotonic() + SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def fields_of(process):
    """Those of /proc/PID/stat that follow the name, or none if the process has gone."""
    with suppress(OSError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return []


def children_of(server):
    processes = (path.name for path in Path("/proc").glob("[0-9]*"))
    return [one for one in processes if fields_of(one)[1:2] == [str(server.process.pid)]]


def ticks_of(*processes):
    """Their time on a CPU, in hundredths of a second."""
    return sum(int(ticks) for process in processes for ticks in fields_of(process)[11:13])


def is_idle(server):
    before = ticks_of(server.process.pid)
    time.sleep(0.3)
    return ticks_of(server.process.pid) - before <= 1 and not children_of(server)


@contextmanager
def kept_busy(server, requests):
    """The requests are in hand throughout. Then their clients hang up, which must end all work."""
    with ExitStack() as stack:
        before = ticks_of(server.process.pid)
        clients = [stack.enter_context(begin(server, *request)) for request in requests]
        soon(lambda: server.metric("queue_requests") == len(requests))
        soon(lambda: ticks_of(server.process.pid, *children_of(server)) > before + 100)
        yield
        assert select.select(clients, [], [], 0)[0] == []
    soon(lambda: server.metric("queue_requests") == 0)
    soon(lambda: is_idle(server))


def begin(server, path, body=None):
    if body is not None:
        return server.begin(path, body)
    client = socket.create_connection(server.address)
    client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return client


def answer(server, path, body=None, status=200):
    with begin(server, path, body) as client:
        client.settimeout(SECONDS)
        found, content = reply_on(client)
    assert found == status, content
    return content


def flat_clip(path, size, frames, *words):
    source = ("-f", "lavfi", "-i", f"color=gray:s={size}:r=1")
    return ffmpeg(*source, "-frames:v", frames, *(words or ("-preset", "superfast")), path)


def repeated(path, times):
    return ffmpeg("-stream_loop", times - 1, "-i", path, "-c", "copy", path.with_stem("repeated"))


@pytest.fixture(scope="module")
def silence(tmp_path_factory):
    """Nearly an hour in 8 channels at 384 kHz, in 1 MB. Every eighth packet is shorter than the
    rest, so the recording must be decoded to be measured."""
    source = ("-f", "lavfi", "-i", "anullsrc=r=384000:cl=7.1", "-t", 1.2)
    path = tmp_path_factory.mktemp("silence") / "part.mka"
    return repeated(ffmpeg(*source, "-c:a", "flac", "-frame_size", 65535, path), 2900).read_bytes()


def test_recordings_that_take_long_to_plan_hold_up_nobody(silence):
    with capped_server(model_of("whisper"), "--max-read-seconds", 600) as server:
        with kept_busy(server, [("/v1/rows", silence)] * 5):
            answer(server, "/v1/rows", SPEECH.read_bytes())
        assert server.metric("requests_total", status="499") == 5


def test_finding_the_speakers_of_a_long_recording_holds_up_nobody(tmp_path):
    """This tower has a first stage, which runs over the whole recording before any pass."""
    noise = np.random.default_rng(0).uniform(-0.1, 0.1, 16000 * 900)
    long = write_wav(tmp_path / "long.wav", noise).read_bytes()
    short = write_wav(tmp_path / "short.wav", noise[:8000]).read_bytes()
    with capped_server(model_of("nemotron-transcribe"), "--device", "reference") as server:
        alone = answer(server, "/v1/rows", short)
        with server.begin("/v1/rows", long) as client:
            # Waits are counted in the server's CPU time, which a busy machine does not stretch.
            ticks = [ticks_of(server.process.pid)]
            while not select.select([client], [], [], 0.02)[0]:
                assert answer(server, "/v1/rows", short) == alone
                ticks.append(ticks_of(server.process.pid))
            assert reply_on(client)[0] == 200
    assert np.diff(ticks).max() < (ticks[-1] - ticks[0]) / 3


def test_planning_is_bounded_even_if_it_has_to_wait_its_turn(silence):
    with (
        capped_server(model_of("whisper"), "--max-read-seconds", 1) as server,
        ExitStack() as stack,
    ):
        for client in [stack.enter_context(server.begin("/v1/rows", silence)) for _ in range(3)]:
            client.settimeout(SECONDS)
            status, content = reply_on(client)
            assert status == 400 and b"takes over 1 s to read" in content


def test_sigterm_ends_planning_and_drawing(silence, tmp_path):
    slow = slow_pdf(tmp_path / "slow.pdf").read_bytes()
    for model, body in [(model_of("whisper"), silence), (MODEL, slow)]:
        words = ("--max-read-seconds", 600, "--shutdown-timeout", 0.2)
        with Server(model, *words) as server, server.begin("/v1/rows", body) as client:
            soon(lambda: ticks_of(server.process.pid, *children_of(server)) > 80)
            server.process.terminate()
            # A reply shows that the work was cancelled, and not abandoned as the server exited.
            assert reply_on(client)[0] == 503
            assert server.process.wait(SECONDS) == 0


def test_long_clips_hold_up_neither_words_nor_a_picture_nor_a_short_clip(tmp_path):
    long = repeated(flat_clip(tmp_path / "large.mp4", "4096x4096", 2), 1750).read_bytes()
    short = flat_clip(tmp_path / "small.mp4", "64x64", 9).read_bytes()
    with capped_server(MODEL) as server:
        alone = answer(server, EVERY_FRAME, short)
        with kept_busy(server, [(EVERY_FRAME, long)] * 2):
            answer(server, "/v1/embeddings", WORD)
            answer(server, "/v1/rows", PHOTO.read_bytes())
            assert answer(server, EVERY_FRAME, short) == alone


def test_huge_pictures_hold_up_nobody():
    file = io.BytesIO()
    Image.new("1", (16000, 16000)).save(file, "PNG", compress_level=1)
    body = json.dumps({"input": [data_url(file.getvalue())] * 100}).encode()
    with capped_server(MODEL) as server, kept_busy(server, [("/v1/embeddings", body)] * 2):
        answer(server, "/v1/embeddings", WORD)
        answer(server, "/v1/rows?pool=true", PHOTO.read_bytes())


H264 = ("-c:v", "libx264", "-preset", "ultrafast", "-f", "mpegts")
VP9 = ("-c:v", "libvpx-vp9", "-deadline", "realtime", "-cpu-used", 8, "-f", "ivf")
MJPEG = ("-c:v", "mjpeg", "-f", "avi")


def growing_clip(folder, codec):
    """Its first frame has 64 x 64 pixels, and the three others 2560 x 2048."""
    parts = [
        flat_clip(folder / size, size, frames, *codec)
        for size, frames in [("64x64", 1), ("2560x2048", 3)]
    ]
    (folder / "list").write_text("".join(f"file {part.name}\nduration 1\n" for part in parts))
    return ffmpeg(
        "-f", "concat", "-i", folder / "list", "-c", "copy", folder / "a.mkv"
    ).read_bytes()


@pytest.mark.parametrize("codec", [H264, VP9, (*VP9, "-pix_fmt", "yuv444p10le")])
def test_a_clip_that_grows_is_judged_by_its_largest_frame(codec, tmp_path):
    clip = growing_clip(tmp_path, codec)
    with capped_server(MODEL, "--max-pixels", 5_000_000) as server:
        assert b"2560 x 2048" in answer(server, EVERY_FRAME, clip, 400)
    with capped_server(MODEL, "--max-flops", 1e9) as server:
        assert b"operations of decoding" in answer(server, EVERY_FRAME, clip, 413)
    with capped_server(MODEL) as server:
        assert b"damaged" not in answer(server, EVERY_FRAME, clip)


def test_growth_that_no_header_tells_of_is_refused(tmp_path):
    with capped_server(MODEL) as server:
        reply = answer(server, EVERY_FRAME, growing_clip(tmp_path, MJPEG), 400)
    assert b"2560 x 2048 pixels, far more than its headers state" in reply


def test_frames_that_an_edit_hides_are_counted(tmp_path):
    whole = flat_clip(tmp_path / "whole.mp4", "256x256", 200, "-preset", "ultrafast")
    cut = ffmpeg("-ss", 198, "-i", whole, "-c", "copy", tmp_path / "cut.mp4")
    with capped_server(MODEL, "--max-flops", 1e9) as server:
        answer(server, EVERY_FRAME, flat_clip(tmp_path / "short.mp4", "256x256", 2).read_bytes())
        assert b"operations of decoding" in answer(server, EVERY_FRAME, cut.read_bytes(), 413)


@pytest.mark.parametrize("case", ["siglip", "whisper"])
def test_a_tiny_mp4_that_lists_millions_of_packets_is_refused(case, tmp_path):
    raw = ("-c:v", "rawvideo", "-pix_fmt", "rgb24", "-use_editlist", 0)
    clip = bytearray(flat_clip(tmp_path / "a.mov", "2x2", 2, *raw).read_bytes())
    for table, offset in [(b"stsz", 12), (b"stts", 12), (b"stsc", 16)]:
        struct.pack_into(">I", clip, clip.index(table) + offset, 80_000_000)
    with capped_server(MODEL if case == "siglip" else model_of(case)) as server:
        assert b"list of packets takes over" in answer(server, "/v1/rows", bytes(clip), 400)


def packed_pdf(path, commands, pages=1):
    stream = zlib.compress(commands.encode()).hex() + ">"
    return write_pdf(path, [stream] * pages, stream_keys="/Filter [/ASCIIHexDecode /FlateDecode]")


def slow_pdf(path, pages=1):
    """Each page strokes a wide line across itself 300,000 times."""
    return packed_pdf(path, "500 w " + "0 0 m 612 792 l S\n" * 300_000, pages)


@pytest.mark.parametrize("pages", [1, 3])
def test_slow_pages_hold_up_nobody(pages, tmp_path):
    slow = slow_pdf(tmp_path / "slow.pdf", pages).read_bytes()
    plain = write_pdf(tmp_path / "plain.pdf", [lines("A red kite"), *COLOURED_PAGES][:pages])
    with capped_server(MODEL, "--max-read-seconds", 600) as server:
        with kept_busy(server, [("/v1/rows", slow)] * 2):
            answer(server, "/v1/embeddings", WORD)
            rows = load(answer(server, "/v1/rows", plain.read_bytes()))["rows"]
        # The command draws in its own process.
        assert np.array_equal(rows, encode(MODEL, plain))


def test_a_page_has_a_limit_on_its_time(tmp_path):
    slow = slow_pdf(tmp_path / "slow.pdf").read_bytes()
    with capped_server(MODEL, "--max-read-seconds", 2) as server:
        assert b"takes over 2 s" in answer(server, "/v1/rows", slow, 400)
        assert not children_of(server)


def test_a_page_has_a_limit_on_its_memory(tmp_path):
    greedy = packed_pdf(tmp_path / "greedy.pdf", "q 1 0 0 1 0 0 cm\n" * 2_000_000).read_bytes()
    plain = write_pdf(tmp_path / "plain.pdf", COLOURED_PAGES[:1]).read_bytes()
    with capped_server(MODEL, "--max-memory-bytes", 4 * (200 << 20)) as server:
        assert b"takes over 200 MiB" in answer(server, "/v1/rows", greedy, 400)
        assert b"needs a password" in answer(server, "/v1/rows", b"%PDF-1.4\n", 400)
        answer(server, "/v1/rows", plain)


def drawing_child_of(server):
    soon(lambda: any(ticks_of(child) > 50 for child in children_of(server)))
    return int(children_of(server)[0])


def test_a_renderer_that_crashes_fails_only_its_request(tmp_path):
    slow = slow_pdf(tmp_path / "slow.pdf").read_bytes()
    with capped_server(MODEL) as server, server.begin("/v1/rows", slow) as client:
        os.kill(drawing_child_of(server), signal.SIGKILL)
        status, content = reply_on(client)
        assert status == 400 and b"drawing a page crashed" in content
        answer(server, "/v1/embeddings", WORD)


def test_a_renderer_does_not_outlive_a_server_that_is_killed(tmp_path):
    server = Server(MODEL)
    with server.process, server.log:
        try:
            with server.begin("/v1/rows", slow_pdf(tmp_path / "slow.pdf").read_bytes()):
                child = drawing_child_of(server)
                server.process.kill()
                soon(lambda: fields_of(child)[:1] in ([], ["Z"]))
        finally:
            server.process.kill()


def test_slow_previews_hold_up_no_other(tmp_path):
    (tmp_path / "files").mkdir()
    shutil.copy(PHOTO, tmp_path / "files")
    # The page becomes slow after it has been indexed, which goes unnoticed since its size stays.
    slow = slow_pdf(tmp_path / "slow.pdf").read_bytes()
    letter = write_pdf(tmp_path / "files/letter.pdf", [box((1, 0, 0))])
    letter.write_bytes(letter.read_bytes().ljust(len(slow)))
    succeed(*indexing(tmp_path / "files", "-o", tmp_path / "all.npy"))
    with capped_server(None, "--index", tmp_path / "all.npy", "--max-read-seconds", 600) as server:
        hits = json.loads(server.ask("/v1/search", {"input": "kite"})[1])["data"]
        paths = {Path(hit["input"]).suffix: f"/files/thumbnail?id={hit['id']}" for hit in hits}
        red, green, _ = Image.open(io.BytesIO(answer(server, paths[".pdf"]))).getpixel((20, 380))
        assert red > 240 and green < 15
        letter.write_bytes(slow)
        with kept_busy(server, [(paths[".pdf"],)] * 9):
            answer(server, paths[".jpg"])
