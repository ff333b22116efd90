"""A real cluster on this machine."""

import os
import signal
import threading
from pathlib import Path

import numpy as np
import percepta.ray
import pyarrow.parquet as pq
import pytest
import ray
from support import BUILD, INPUTS, PHOTO, encode, error, model_of

MODEL = model_of("gemma3n")  # Slow enough to be caught at work.


@pytest.fixture(scope="module", autouse=True)
def cluster():
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    environment = {"env_vars": {"PYTHONPATH": str(BUILD / "python")}}
    ray.init(
        "local",
        num_cpus=4,
        include_dashboard=False,
        runtime_env=environment,
        _node_ip_address="127.0.0.1",
    )
    yield
    ray.shutdown()


def descendants(pid):
    for thread in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, thread.read_text().split()):
            yield child
            yield from descendants(child)


def encoding_workers():
    """Those of this test's own cluster that have the model open."""
    for pid in descendants(os.getpid()):
        if any(file.resolve() == MODEL.resolve() for file in Path(f"/proc/{pid}/fd").iterdir()):
            yield pid


def test_a_killed_worker_loses_and_repeats_nothing(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(80)]
    for index, path in enumerate(paths[1:]):
        path.symlink_to(INPUTS / "small.png" if index % 2 else PHOTO)
    out, killed, over = tmp_path / "out", [], threading.Event()

    def kill_midway():
        while not killed and not over.wait(0.05):
            if done := len(list(out.glob("*.parquet"))):
                os.kill(next(encoding_workers()), signal.SIGKILL)
                killed.append(done)

    killer = threading.Thread(target=kill_midway)
    killer.start()
    try:
        percepta.ray.encode_to_parquet(
            paths, MODEL, out, actors=2, paths_a_task=4, batch_size=4, precision="f32"
        )
    finally:
        over.set()
        killer.join()
    assert killed and killed[0] < len(list(out.glob("*.parquet"))) / 2
    results = pq.read_table(out).to_pylist()
    assert sorted(result["path"] for result in results) == sorted(map(str, paths))
    wanted = {path: encode(MODEL, path) for path in (INPUTS / "small.png", PHOTO)}
    for result in results:
        if result["path"] == str(paths[0]):
            assert result["rows"] is None and "No such file" in result["error"]
        else:
            assert error(np.array(result["rows"]), wanted[Path(result["path"]).resolve()]) < 1e-5


def test_bytes_in_a_dataset():
    dataset = ray.data.from_items(
        [{"id": 1, "file": PHOTO.read_bytes()}, {"id": 2, "file": b"words"}]
    )
    good, bad = sorted(
        percepta.ray.encode(dataset, model_of("llava"), column="file", precision="f32").take_all(),
        key=lambda row: row["id"],
    )
    assert "file" not in good and good["error"] is None and "neither" in bad["error"]
    assert error(np.array(good["rows"]), encode(model_of("llava"), PHOTO)) < 1e-5


@pytest.mark.parametrize(("actors", "threads"), [(2, 2), (None, 4), (8, 1)])
def test_actors_that_would_take_every_cpu(actors, threads, tmp_path):
    paths = [str(INPUTS / "small.png")] * 4
    percepta.ray.encode_to_parquet(
        paths, model_of("llava"), tmp_path, actors=actors, threads=threads
    )
    assert pq.read_table(tmp_path).num_rows == 4
