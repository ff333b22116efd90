"""Searches stored vectors."""

import datetime
import pathlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

from percepta import _native
from percepta._encoder import Encoder
from percepta._errors import InputError, library_call, warn
from percepta._inputs import Input, Path, Text, encoded_name
from percepta._progress import Progress, reporting

Kind: TypeAlias = Literal["picture", "video", "sound", "document"]
Period: TypeAlias = str | int | datetime.date  # Such as 2019, "2019-06" or "2019-06-30".


@dataclass(frozen=True)
class Moment:
    score: float
    row: int
    time: float | None
    page: int | None


@dataclass(frozen=True)
class Hit:
    """An indexed file, at its best moment or page."""

    input: str
    score: float  # The cosine to the query or, among duplicates, to the first of the group.
    row: int
    time: float | None  # In a clip or a recording, in seconds.
    page: int | None  # In a document, from 1.
    kind: Kind
    date: str  # The day on which it was made. It is empty in an index of an earlier release.
    moments: tuple[Moment, ...]  # All that match, best first.


@dataclass(frozen=True)
class Duplicates:
    likeness: Literal["equal", "near-equal", "similar"]
    files: tuple[Hit, ...]  # The largest comes first.


def _hit_of(fields: dict[str, Any]) -> Hit:
    return Hit(moments=tuple(Moment(**moment) for moment in fields.pop("moments")), **fields)


def _period_text(period: Period | None) -> str:
    if isinstance(period, datetime.date):
        return period.isoformat()[:10]
    return "" if period is None else str(period)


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
        self,
        text: str | None = None,
        *,
        like: Input | Hit | None = None,
        not_: str | Iterable[str] = (),
        under: Path | None = None,
        kind: Kind | None = None,
        since: Period | None = None,
        until: Period | None = None,
        k: int = 10,
    ) -> list[Hit]:
        """The `k` files that best match the words, the picture `like`, or both, best first.

        `like` may be an earlier hit. What fits the words of `not_` ranks lower. The other keywords
        keep the search to a folder, to a kind of file, and to dates, both ends included.
        """
        if text is None and like is None:
            raise TypeError("give words, like= or both")
        if k < 1:
            raise ValueError(f"k is {k}, but must be at least 1")
        wanted: list[Input] = [] if text is None else [Text(text)]
        if like is not None and not isinstance(like, Hit):
            wanted.append(like)
        unwanted = [not_] if isinstance(not_, str) else not_
        query: dict[str, Any] = {
            "wanted": [self._vector_of(source) for source in wanted],
            "unwanted": [self._vector_of(Text(words)) for words in unwanted],
            "count": k,
            "under": encoded_name(under or ""),
            "kind": kind or "",
            "since": _period_text(since),
            "until": _period_text(until),
        }
        with self._reading() as index:
            if isinstance(like, Hit):
                query["like_row"] = self._row_of(like)
            return [_hit_of(fields) for fields in index.search(self.encoder._model, query)]

    def duplicates(self, *, similar: float = 0, progress: Progress = None) -> list[Duplicates]:
        """Groups of equal and near-equal files, checked against the files themselves.

        With `similar`, files whose vectors have at least that cosine are grouped too.
        """
        with self._reading() as index, reporting(progress) as report:
            groups = index.duplicates(similar, report)
        return [Duplicates(likeness, tuple(map(_hit_of, files))) for likeness, files in groups]

    def draw(self, hits: Iterable[Hit], path: Path) -> None:
        """Writes a contact sheet of the hits, as a PNG."""
        with self._reading() as index:
            index.draw([self._row_of(hit) for hit in hits], encoded_name(path))

    def _vector_of(self, source: Input) -> list[float]:
        vectors = self.encoder.encode(source, pool=True, prompt="query")
        if len(vectors) != 1:
            raise InputError(
                "it has several moments or pages; like= takes one image, or something shorter"
            )
        vector: list[float] = vectors[0].tolist()
        return vector

    def _row_of(self, hit: Hit) -> int:
        """A run that removes or adds files may give the rows other numbers."""
        now = _hit_of(self._index.at(hit.row)) if hit.row < len(self) else None
        if not now or (now.input, now.time, now.page) != (hit.input, hit.time, hit.page):
            raise InputError(f"{hit.input}: the index has changed since that hit; search again")
        return hit.row

    @contextmanager
    def _reading(self) -> Iterator[_native.Index]:
        if self._index.has_changed():
            self._open()
        with library_call():
            yield self._index
        self._issue_warnings()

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
