"""The Python package among threads and processes."""

import os
import pickle
import subprocess
import sys
import threading
import warnings

import numpy as np
import percepta
import pytest
from support import BUILD, PHOTO, model_of

LLAVA = model_of("llava")


def run_script(text, folder, *words):
    (folder / "script.py").write_text(text)
    return subprocess.run(
        [sys.executable, folder / "script.py", *words],
        env=os.environ | {"PYTHONPATH": str(BUILD / "python")},
        capture_output=True,
        text=True,
        timeout=120,
    )


WORKERS = """
import multiprocessing, sys
import numpy as np, percepta

def encode(pair):
    return pair[0].encode(pair[1])

def encode_with_the_parents(path):
    return encoder.encode(path)

if __name__ == "__main__":
    method, model, photo = sys.argv[1:]
    encoder = percepta.Encoder(model, background="black")
    wanted = encoder.encode(photo)
    with multiprocessing.get_context(method).Pool(2) as pool:
        results = pool.map(encode, [(encoder, photo)] * 2)
        if method == "fork":
            results += pool.map(encode_with_the_parents, [photo] * 2)
    print(all(np.array_equal(rows, wanted) and rows.layout == wanted.layout for rows in results))
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_encode_files_with_their_parents_encoder(method, tmp_path):
    result = run_script(WORKERS, tmp_path, method, LLAVA, PHOTO)
    assert result.stdout == "True\n", result.stderr


def test_a_pickled_encoder_opens_its_model_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(model_of("qwen2-vl").parent)
    encoder = percepta.Encoder("mmproj.gguf", max_tokens=20, precision="f32")
    monkeypatch.chdir(tmp_path)
    assert np.array_equal(pickle.loads(pickle.dumps(encoder)).encode(PHOTO), encoder.encode(PHOTO))


DAEMONS = """
import sys, threading
import percepta

model, photo = sys.argv[1:]
encoder, started = percepta.Encoder(model), threading.Barrier(4)

def for_ever(source):
    encoder.encode(photo)
    started.wait()
    while True:
        encoder.encode(source())

for source in (lambda: photo, lambda: [photo] * 500, lambda: iter([photo] * 500)):
    threading.Thread(target=for_ever, args=[source], daemon=True).start()
started.wait()
encoder.encode(photo)
"""


@pytest.mark.parametrize("attempt", range(3))
def test_python_exits_while_daemon_threads_encode(attempt, tmp_path):
    result = run_script(DAEMONS, tmp_path, LLAVA, PHOTO)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_warning_goes_to_the_call_whose_input_it_is_about(monkeypatch):
    encoder, warned = percepta.Encoder(model_of("qwen2-audio")), []
    monkeypatch.setattr(warnings, "warn", lambda *_, **__: warned.append(threading.get_ident()))

    def encode_another_meanwhile(_):
        other = threading.Thread(target=lambda: encoder.plan(np.zeros(8000), sample_rate=8000))
        other.start()
        other.join()

    encoder.encode(np.zeros(31 * 8000), sample_rate=8000, progress=encode_another_meanwhile)
    assert warned == [threading.get_ident()]
