"""Encodes a Ray dataset, on as many machines as the cluster has."""

import json
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import ray

from percepta import Encoder, InputError, Rows

_ROWS = pa.large_list(pa.large_list(pa.float32()))


class Encode:
    """A stage for `map_batches`, which makes one for each actor, and so loads the model once.

    `column` holds paths or files' bytes; bytes are dropped from the result. It gains `rows`, a list
    of rows; `prompt`, the layout's parts in JSON; and `error`, which is null unless that input was
    bad. The options are the encoder's.
    """

    def __init__(self, model: str | os.PathLike[str], column: str = "path", **options: Any) -> None:
        self._encoder = Encoder(model, **options)
        self._column = column

    def __call__(self, batch: Any) -> Any:
        results = self._encode(batch[self._column].to_pylist())
        if batch.schema.field(self._column).type in (pa.binary(), pa.large_binary()):
            batch = batch.drop_columns(self._column)
        good = [result if isinstance(result, Rows) else None for result in results]
        columns = {
            "rows": pa.chunked_array([_nested(rows) for rows in good], _ROWS),
            "prompt": pa.array([_prompt(rows) for rows in good], pa.string()),
            "error": pa.array([r if isinstance(r, str) else None for r in results], pa.string()),
        }
        for name, values in columns.items():
            batch = batch.append_column(name, values)
        return batch

    def _encode(self, sources: list[Any]) -> list[Rows | str]:
        """The rows of each, or why it has none."""
        results = self._encoder.encode_each(b"" if s is None else s for s in sources)
        for result in results:
            if not isinstance(result, Rows | InputError | OSError):
                raise result
        return [
            r if isinstance(r, Rows) else str(r).encode(errors="replace").decode() for r in results
        ]


def _nested(rows: Rows | None) -> Any:
    if rows is None:
        return pa.nulls(1, _ROWS)
    starts = np.arange(len(rows) + 1) * rows.shape[1]
    each = pa.LargeListArray.from_arrays(starts, np.asarray(rows).ravel())
    return pa.LargeListArray.from_arrays([0, len(rows)], each)


def _prompt(rows: Rows | None) -> str | None:
    if rows is None:
        return None
    return json.dumps([{"text": part.text, "rows": part.rows} for part in rows.layout.parts])


def _actor_pool(actors: int | None, threads: int, cpus: int) -> tuple[dict[str, int], int]:
    """The pool's sizes, and the CPUs that each actor reserves of the cluster's `cpus`.

    Ray reads and writes in tasks that need a CPU too, and waits for ever if the actors hold all.
    """
    if actors and actors * threads == cpus:
        return {"size": actors}, threads - 1
    if threads == cpus:
        return {"size": 1}, threads - 1
    if actors and actors * threads < cpus:
        return {"size": actors}, threads
    # Ray leaves room for those tasks when it grows a pool itself.
    return {"min_size": 1, **({"max_size": actors} if actors else {})}, threads


def encode(
    dataset: Any,
    model: str | os.PathLike[str],
    *,
    column: str = "path",
    threads: int = 1,
    actors: int | None = None,
    batch_size: int = 8,
    **options: Any,
) -> Any:
    """The dataset with `Encode`'s columns. Without `actors`, their number follows the cluster."""
    pool, reserved_cpus = _actor_pool(actors, threads, int(ray.cluster_resources().get("CPU", 0)))
    return dataset.map_batches(
        Encode,
        fn_constructor_args=(model, column),
        fn_constructor_kwargs={"threads": threads, **options},
        compute=ray.data.ActorPoolStrategy(**pool),
        num_cpus=reserved_cpus,
        batch_size=batch_size,
        batch_format="pyarrow",
    )


def encode_to_parquet(
    paths: Iterable[str | os.PathLike[str]],
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    paths_a_task: int = 64,
    **options: Any,
) -> None:
    """Every machine must see the paths and `output`. A task whose worker dies is run again."""
    names = pa.table({"path": pa.array([os.path.abspath(p) for p in paths], pa.string())})  # noqa: PTH100
    tasks = max(1, -(-len(names) // paths_a_task))
    dataset = ray.data.from_arrow(names, override_num_blocks=tasks)
    encode(dataset, model, **options).write_parquet(os.fspath(output))
