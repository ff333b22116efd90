"""A model, and the calls that plan and encode with it."""

import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, get_args, overload

from percepta import _native
from percepta._batch import Allocate, Batch, encode_one, issue_warnings, name_of
from percepta._dlpack import DeviceRows, SupportsDLPack, split, target_of
from percepta._errors import library_call, warn
from percepta._inputs import Input, Path, encoded_name, is_batch, items_of, plan_of
from percepta._layout import Layout, Tower, layout_of
from percepta._options import OptionValue, as_texts
from percepta._progress import Progress, reporting
from percepta._rows import Rows, RowsList, empty_rows
from percepta._stored import JobSummary

Precision = Literal["auto", "f32", "bf16", "int8", "int16"]
Download = Callable[[str, int, int], object]


def devices() -> dict[str, str]:
    """The names that an encoder's `device` takes on this machine, each with a description."""
    with library_call():
        return _native.devices()


def _allocate_rows(index: int, layout: Layout) -> tuple[Rows, _native.Target]:
    rows = empty_rows(layout)
    return rows, _native.Target(rows)


class Encoder:
    """One model. Several threads may use it at once, and none holds the GIL meanwhile.

    `model` is a GGUF file, a checkpoint's folder, or a hub name:
    "owner/name[@revision][:file.gguf]". The keywords are the options of `percepta encode`. Those
    that `percepta.input_options()` lists, such as `pool`, may also be given to a single call.
    `download` is told each file's name, the bytes that have come, and their total. The latest
    inputs' rows are kept within `cache_bytes`, so that an input that comes again is not encoded
    again.

    A pickled encoder holds the model's name and the keywords, and opens the model again.
    """

    def __init__(
        self,
        model: Path,
        *,
        precision: Precision = "auto",
        device: str = "auto",
        threads: int | None = None,
        max_pixels: int | None = None,
        max_seconds: float | None = None,
        max_rows: int | None = None,
        max_metadata_bytes: int | None = None,
        cache_bytes: int | None = None,
        allow_unused: bool = False,
        download: Download | None = None,
        **options: OptionValue,
    ) -> None:
        if precision not in get_args(Precision):
            *names, last = get_args(Precision)
            raise ValueError(
                f"precision is {precision!r}, but must be {', '.join(names)} or {last}"
            )
        self._name = os.fsdecode(model)
        self._options = options
        self._open_options = {
            "precision": precision,
            "device": device,
            "threads": threads or 0,
            "max_pixels": max_pixels or 0,
            "max_seconds": max_seconds or 0,
            "max_rows": max_rows or 0,
            "max_metadata_bytes": max_metadata_bytes or 0,
            "cache_bytes": cache_bytes or 0,
            "allow_unused": bool(allow_unused),
        }
        self._open(self._name, download)
        # A process that unpickles the encoder may work in another folder.
        path = pathlib.Path(self._name)
        self._absolute_name = str(path.absolute()) if os.path.lexists(path) else self._name

    def _open(self, name: str, download: Download | None) -> None:
        options = _native.Options()
        for field, value in {**self._open_options, "named": as_texts(self._options)}.items():
            try:
                setattr(options, field, value)
            except TypeError:
                raise TypeError(f"{field} cannot be {value!r}") from None
        with library_call():
            self._model = _native.Model(encoded_name(name), options, download)
        with self._calling({}) as model:
            info = model.describe()
        self.device: str = info["device"]
        self.kernels: str = info["kernels"]
        self.threads: int = info["threads"]
        self.precision: Precision = info["precision"]
        self.towers = {name: Tower(**fields) for name, fields in info["towers"].items()}
        self.picture: Tower | None = self.towers.get("picture")
        self.sound: Tower | None = self.towers.get("sound")
        self.video: Tower | None = self.towers.get("video")
        self.text: Tower | None = self.towers.get("text")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_model"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._open(self._absolute_name, None)

    def __repr__(self) -> str:
        towers = ", ".join(f"{name}: {tower.family}" for name, tower in self.towers.items())
        options = "".join(f", {k}={v!r}" for k, v in self._options.items() if v is not None)
        return (
            f"<percepta.Encoder {self._name!r} ({towers}), {self.precision} on {self.device}, "
            f"threads={self.threads}{options}>"
        )

    def load(self, tower: str | None = None) -> None:
        """Reads weights now, so that the first input does not wait for them.

        Those of one of `towers`, or else of all but the one for text.
        """
        self._require(tower)
        with self._calling({}) as model:
            for name in [tower] if tower else [name for name in self.towers if name != "text"]:
                model.load(name)

    def fingerprint(self, tower: str | None = None) -> str:
        """A checksum that tells models apart; or the same of one of `towers` alone."""
        self._require(tower)
        with self._calling({}) as model:
            return f"{model.fingerprint(tower or ''):016x}"

    def plan(
        self, source: Input, *, sample_rate: int | None = None, **options: OptionValue
    ) -> Layout:
        """All that is known of the rows before they are computed."""
        with self._calling(options) as model:
            plan = plan_of(model, source, sample_rate)
            issue_warnings(plan, name_of(source))
            return layout_of(plan)

    # An array may be one input or a batch, which only its shape tells.
    @overload
    def encode(  # type: ignore[overload-overlap]
        self,
        source: Input,
        *,
        sample_rate: int | None = None,
        progress: Progress = None,
        **options: OptionValue,
    ) -> Rows: ...

    @overload
    def encode(
        self,
        source: Iterable[Input],
        *,
        sample_rate: int | None = None,
        progress: Progress = None,
        **options: OptionValue,
    ) -> RowsList: ...

    def encode(
        self,
        source: Input | Iterable[Input],
        *,
        sample_rate: int | None = None,
        progress: Progress = None,
        **options: OptionValue,
    ) -> Rows | RowsList:
        """The rows of a path, bytes, a file object, a PIL image, an array, `Frames` or `Text`.

        An array or a tensor is a picture, or sound if `sample_rate` is given. A batch is a list, a
        generator, or an array with a further first axis. It gives a list, and is numbered as the
        pictures of one prompt. `progress` is True for a line on standard error, or a function that
        is told the share that is done, and may raise to cancel the rest. `options` replace the
        encoder's for this call; a limit or rate of 0 is the model's own.
        """
        result = self._encode(source, sample_rate, _allocate_rows, progress, options)
        return result if isinstance(result, Rows) else RowsList(result)

    def encode_on_device(
        self,
        source: Input | Iterable[Input],
        *,
        sample_rate: int | None = None,
        progress: Progress = None,
        **options: OptionValue,
    ) -> Any:
        """As `encode`, but gives `DeviceRows`, which on "cuda" stay in the GPU's memory."""

        def allocate(index: int, layout: Layout) -> tuple[DeviceRows, _native.Target]:
            array = self._model.allocate(*layout.shape)
            return DeviceRows(layout, array), _native.Target(array)

        return self._encode(source, sample_rate, allocate, progress, options)

    def encode_into(
        self,
        source: Input | Iterable[Input],
        out: SupportsDLPack | Sequence[SupportsDLPack],
        *,
        sample_rate: int | None = None,
        progress: Progress = None,
        **options: OptionValue,
    ) -> None:
        """As `encode`, but into your own array or tensor.

        It must be contiguous float32, of the shape that `plan` gives. On a "cuda" device it may be
        in the GPU's memory. A batch takes one for each input, or one that stacks them.
        """
        sources: Any = source
        count = 1
        if is_batch(source, sample_rate):
            sources = list(items_of(sources))
            count = len(sources)
        outs = split(out, count)

        def allocate(index: int, layout: Layout) -> tuple[None, _native.Target]:
            return None, target_of(outs[index], layout, self.device)

        self._encode(sources, sample_rate, allocate, progress, options)

    def encode_each(
        self,
        sources: Iterable[Input],
        *,
        sample_rate: int | None = None,
        progress: Progress = None,
        **options: OptionValue,
    ) -> list[Rows | Exception]:
        """As `encode` for unrelated inputs: each gives its rows, or the error that it alone met."""
        if isinstance(sources, str | bytes):
            raise TypeError("encode_each takes several inputs; give a list, or call encode")
        with self._calling(options) as model:
            batch = Batch(model, sample_rate, _allocate_rows, is_one_prompt=False)
            return batch.encode(sources, progress)

    def encode_files(
        self,
        inputs: Path | Iterable[Path],
        output: Path,
        *,
        format: Literal["npy", "safetensors"] = "npy",
        exclude: str | Iterable[str] = (),
        reset_exclude: bool = False,
        prune: bool = False,
        progress: Progress = None,
        **options: OptionValue,
    ) -> JobSummary:
        """Runs a job over files and folders, as `percepta encode` does, or resumes it.

        `output` is a folder or, with `pool=True`, a name that ends in ".npy". An input that fails
        gives a warning, and does not keep the others from being encoded.
        """

        def names(given: Path | Iterable[Path]) -> list[bytes]:
            if isinstance(given, str | os.PathLike):
                return [encoded_name(given)]
            return [encoded_name(name) for name in given]

        job = {
            "inputs": names(inputs),
            "output": encoded_name(output),
            "format": format,
            "exclude": names(exclude),
            "reset_exclude": bool(reset_exclude),
            "prune": bool(prune),
        }
        if not job["output"]:
            raise ValueError("output is empty; give a folder, or a name that ends in .npy")
        with (
            self._in_precision_of(output)._calling(options) as model,
            reporting(progress) as report,
        ):
            fields = _native.run_job(model, job, report)
        for message in (*fields.pop("warnings"), *fields["failed"].values()):
            warn(message)
        return JobSummary(**fields)

    def _in_precision_of(self, job: Path) -> "Encoder":
        """With "auto", a job goes on in the precision that it began in."""
        with library_call():
            precision = _native.precision_of_job(encoded_name(job))
        if self._open_options["precision"] != "auto" or precision in ("auto", self.precision):
            return self
        options: dict[str, Any] = self._open_options | self._options | {"precision": precision}
        return Encoder(self._absolute_name, **options)

    def _encode(
        self,
        source: Any,
        sample_rate: int | None,
        allocate: Allocate[Any],
        progress: Progress,
        options: Mapping[str, OptionValue],
    ) -> Any:
        with self._calling(options) as model:
            if not is_batch(source, sample_rate):
                return encode_one(model, source, sample_rate, allocate, progress)
            return Batch(model, sample_rate, allocate, is_one_prompt=True).encode(source, progress)

    def _require(self, tower: str | None) -> None:
        if tower is not None and tower not in self.towers:
            raise ValueError(f"tower is {tower!r}, but this model has {', '.join(self.towers)}")

    @contextmanager
    def _calling(self, options: Mapping[str, OptionValue]) -> Iterator[_native.Model]:
        """Gives the model under these options, and afterwards issues the model's own warnings."""
        texts = as_texts(options)
        with library_call():
            yield self._model.with_options(texts) if texts else self._model
        for message in self._model.take_warnings():
            warn(message)
