"""Searches stored vectors."""

import pathlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from percepta import _native
from percepta._encoder import Encoder
from percepta._errors import InputError, library_call, warn
from percepta._inputs import Input, Path, Text, encoded_name


@dataclass(frozen=True)
class Hit:
    input: str
    score: float  # The cosine to the query.
    row: int
    time: float | None  # In a clip, the seconds of its best frame.


class Index:
    """The pooled vectors of an array such as all.npy, or of a job's folder.

    `model` is an `Encoder` or a name, and by default the model that made the index. The keywords
    are those of `Encoder`. A search sees what later runs have stored.
    """

    def __init__(self, path: Path, model: Encoder | Path | None = None, **options: Any) -> None:
        if isinstance(model, Encoder) and options:
            raise TypeError("an Encoder has its options already; give it alone")
        self.path = str(pathlib.Path(path).absolute())
        self._model = model
        self._options = options
        self._open()

    def _open(self) -> None:
        with library_call():
            self._index = _native.Index(encoded_name(self.path))
        self._issue_warnings()

    def _issue_warnings(self) -> None:
        for message in self._index.take_warnings():
            warn(message)

    @cached_property
    def encoder(self) -> Encoder:
        """It is opened by the first search."""
        if isinstance(self._model, Encoder):
            return self._model
        return Encoder(self._model or self._index.model(), **self._options)

    def search(
        self, text: str | None = None, *, like: Input | None = None, k: int = 10
    ) -> list[Hit]:
        """The `k` inputs that are nearest to the words, or to the picture `like`, best first."""
        query = like if text is None else Text(text)
        if query is None or (text is not None and like is not None):
            raise TypeError("give either words or like=")
        if k < 1:
            raise ValueError(f"k is {k}, but must be at least 1")
        vectors = self.encoder.encode(query, pool=True, prompt="query")
        if len(vectors) != 1:
            raise InputError("it has several moments; give like= one picture, or something shorter")
        if self._index.has_changed():
            self._open()
        with library_call():
            hits = self._index.search(self.encoder._model, vectors[0].tolist(), k)
        self._issue_warnings()
        return [Hit(**fields) for fields in hits]

    def __len__(self) -> int:
        return self._index.shape()[0]

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("path", "_model", "_options")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open()

    def __repr__(self) -> str:
        count, width = self._index.shape()
        model = self._index.model()
        return f"<percepta.Index {self.path!r}: {count} vectors of {width}, from {model!r}>"
