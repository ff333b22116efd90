import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, TypedDict, get_args, overload

from percepta import _native
from percepta._dlpack import DeviceRows, SupportsDLPack, target_of
from percepta._errors import InputError, PerceptaWarning, error_of, of_item, translated
from percepta._inputs import Input, Path, encoded_name, plan_of
from percepta._layout import Layout, Rows, Tower, layout_of

if TYPE_CHECKING:
    from typing import Unpack

Track = Literal["auto", "video", "sound"]
Precision = Literal["auto", "f32", "bf16", "int8", "int16"]
Progress = Callable[[float], object]


class Choices(TypedDict, total=False):
    """The options that may differ from one call to the next."""

    min_tokens: int | None
    max_tokens: int | None
    pool: bool | None
    fps: float | None
    max_frames: int | None
    track: Track | None
    normalize: bool | None


def _number_of(option: str, value: str, kind: object) -> int:
    if value not in get_args(kind):
        *names, last = get_args(kind)
        raise ValueError(f"{option} is {value!r}, but must be {', '.join(names)} or {last}")
    return get_args(kind).index(value)


def devices() -> dict[str, str]:
    """The names that an encoder's `device` takes on this machine, each with a description."""
    return _native.devices()


def _empty_rows(plan: _native.Plan) -> Rows:
    layout = layout_of(plan)
    rows = Rows(layout.shape, "float32")
    rows.layout = layout
    return rows


def _plans_of(
    model: _native.Model, source: Input | list[Any] | tuple[Input, ...], sample_rate: int | None
) -> list[_native.Plan]:
    """A list is numbered as the pictures of one prompt."""
    if not isinstance(source, list | tuple):
        return [plan_of(model, source, sample_rate)]
    plans = []
    for number, each in enumerate(source):
        try:
            with translated():
                plans.append(plan_of(model, each, sample_rate))
        except (InputError, OSError, TypeError) as error:
            raise of_item(error, number) from None
        plans[-1].set_number(number)
    return plans


def _encode(
    source: object,
    plans: list[_native.Plan],
    targets: list[_native.Target],
    progress: Progress | None,
) -> None:
    if not isinstance(source, list | tuple):
        _native.encode(plans, targets, progress)
        return
    for number, failure in enumerate(_native.encode_each(plans, targets, progress)):
        if failure:
            raise of_item(error_of(*failure), number)


class Encoder:
    """One model. Several threads may use it at once, and none holds the GIL meanwhile.

    `model` is a GGUF file, a checkpoint's folder, or a hub name:
    "owner/name[@revision][:file.gguf]". The options are those of `percepta encode`. `download` is
    told each file's name, the bytes that have come, and their total. The latest inputs' rows are
    kept within `cache_bytes`, so that an input that comes again is not encoded again.
    """

    def __init__(
        self,
        model: Path,
        *,
        precision: Precision = "auto",
        device: str = "auto",
        threads: int | None = None,
        min_tokens: int | None = None,
        max_tokens: int | None = None,
        pool: bool = False,
        normalize: bool = False,
        fps: float | None = None,
        max_frames: int | None = None,
        track: Track = "auto",
        background: tuple[int, int, int] = (255, 255, 255),
        reduced_decoding: bool = False,
        max_pixels: int | None = None,
        max_seconds: float | None = None,
        max_rows: int | None = None,
        max_metadata_bytes: int | None = None,
        cache_bytes: int | None = None,
        download: Callable[[str, int, int], object] | None = None,
    ) -> None:
        of_clips = (fps or 0, max_frames or 0, _number_of("track", track, Track))
        if len(background) != 3 or not all(0 <= channel <= 255 for channel in background):
            raise ValueError(f"background is {background!r}, but must be three numbers up to 255")
        options = _native.Options(
            _number_of("precision", precision, Precision),
            device,
            threads or 0,
            min_tokens or 0,
            max_tokens or 0,
            bool(pool),
            max_pixels or 0,
            max_seconds or 0,
            max_rows or 0,
            max_metadata_bytes or 0,
            cache_bytes or 0,
            background,
            *of_clips,
            bool(normalize),
            bool(reduced_decoding),
        )
        self._choices = (min_tokens or 0, max_tokens or 0, bool(pool), *of_clips, bool(normalize))
        with self._calling():
            self._model = _native.Model(encoded_name(model), options, download)
        towers, chosen, self.device, self.kernels, self.threads = self._model.describe()
        self.towers = {name: Tower(*tower) for name, tower in towers.items() if tower}
        self.picture: Tower | None = self.towers.get("picture")
        self.sound: Tower | None = self.towers.get("sound")
        self.video: Tower | None = self.towers.get("video")
        self.text: Tower | None = self.towers.get("text")
        self.precision: Precision = get_args(Precision)[chosen]

    def load(self, tower: str | None = None) -> None:
        """Reads weights now, so that the first input does not wait for them.

        Those of one of `towers`, or else of all but the one for text.
        """
        self._require(tower)
        with self._calling():
            for name in [tower] if tower else [name for name in self.towers if name != "text"]:
                self._model.load(name)

    def fingerprint(self, tower: str | None = None) -> str:
        """What a job records to tell models apart; or the same of one of `towers` alone."""
        self._require(tower)
        with self._calling():
            return f"{self._model.fingerprint(tower or ''):016x}"

    def plan(
        self,
        source: Input,
        *,
        sample_rate: int | None = None,
        **choices: "Unpack[Choices]",
    ) -> Layout:
        """All that is known of the rows before they are computed."""
        with self._calling():
            model = self._under(**choices)
            return layout_of(plan_of(model, source, sample_rate))

    @overload
    def encode(
        self,
        source: Input,
        *,
        sample_rate: int | None = None,
        progress: Progress | None = None,
        **choices: "Unpack[Choices]",
    ) -> Rows: ...

    @overload
    def encode(
        self,
        source: list[Any] | tuple[Input, ...],
        *,
        sample_rate: int | None = None,
        progress: Progress | None = None,
        **choices: "Unpack[Choices]",
    ) -> list[Rows]: ...

    def encode(
        self,
        source: Input | list[Any] | tuple[Input, ...],
        *,
        sample_rate: int | None = None,
        progress: Progress | None = None,
        **choices: "Unpack[Choices]",
    ) -> Rows | list[Rows]:
        """The rows of a path, a file's bytes, a PIL image, an array, `Frames`, `Text` or a list.

        An array is a picture, or sound if `sample_rate` is given. A list runs as one batch, and is
        numbered as the pictures of one prompt. `progress` is told the share that is done, and may
        raise to cancel the rest. `choices` replace the encoder's options for this call; a limit or
        rate of 0 is the model's own.
        """
        with self._calling():
            plans = _plans_of(self._under(**choices), source, sample_rate)
            results = [_empty_rows(plan) for plan in plans]
            _encode(source, plans, list(map(_native.Target, results)), progress)
        return results if isinstance(source, list | tuple) else results[0]

    def encode_on_device(
        self,
        source: Input | list[Any] | tuple[Input, ...],
        *,
        sample_rate: int | None = None,
        progress: Progress | None = None,
        **choices: "Unpack[Choices]",
    ) -> Any:
        """As `encode`, but gives `DeviceRows`, which on "cuda" stay in the GPU's memory."""
        with self._calling():
            plans = _plans_of(self._under(**choices), source, sample_rate)
            layouts = [layout_of(plan) for plan in plans]
            arrays = [self._model.allocate(*layout.shape) for layout in layouts]
            _encode(source, plans, list(map(_native.Target, arrays)), progress)
        results = list(map(DeviceRows, layouts, arrays))
        return results if isinstance(source, list | tuple) else results[0]

    def encode_into(
        self,
        source: Input | list[Any] | tuple[Input, ...],
        out: SupportsDLPack | Sequence[SupportsDLPack],
        *,
        sample_rate: int | None = None,
        progress: Progress | None = None,
        **choices: "Unpack[Choices]",
    ) -> None:
        """As `encode`, but into your own array or tensor, or one for each input of a list.

        It must be contiguous float32, of the shape that `plan` gives. On a "cuda" device it may be
        in the GPU's memory.
        """
        outs = out if isinstance(out, Sequence) else [out]
        with self._calling():
            plans = _plans_of(self._under(**choices), source, sample_rate)
            if len(outs) != len(plans):
                raise ValueError(f"there are {len(plans)} inputs, but {len(outs)} arrays in out")
            targets = [
                target_of(array, layout_of(plan), self.device)
                for array, plan in zip(outs, plans, strict=True)
            ]
            _encode(source, plans, targets, progress)

    def encode_each(
        self,
        sources: Iterable[Input],
        *,
        sample_rate: int | None = None,
        progress: Progress | None = None,
        **choices: "Unpack[Choices]",
    ) -> list[Rows | Exception]:
        """As `encode` for unrelated inputs: each gives its rows, or the error that it alone met."""
        results: list[Rows | Exception] = []
        planned: list[tuple[int, _native.Plan, Rows]] = []
        with self._calling():
            model = self._under(**choices)
            for index, source in enumerate(sources):
                try:
                    with translated():
                        plan = plan_of(model, source, sample_rate)
                    rows = _empty_rows(plan)
                except (InputError, OSError) as error:
                    results.append(error)
                else:
                    results.append(rows)
                    planned.append((index, plan, rows))
            failures = _native.encode_each(
                [plan for _, plan, _ in planned],
                [_native.Target(rows) for _, _, rows in planned],
                progress,
            )
        for (index, _, _), failure in zip(planned, failures, strict=True):
            if failure:
                results[index] = error_of(*failure)
        return results

    def _require(self, tower: str | None) -> None:
        if tower is not None and tower not in self.towers:
            raise ValueError(f"tower is {tower!r}, but this model has {', '.join(self.towers)}")

    def _under(
        self,
        *,
        min_tokens: int | None = None,
        max_tokens: int | None = None,
        pool: bool | None = None,
        fps: float | None = None,
        max_frames: int | None = None,
        track: Track | None = None,
        normalize: bool | None = None,
    ) -> _native.Model:
        given: tuple[Any, ...] = (
            min_tokens,
            max_tokens,
            None if pool is None else bool(pool),
            fps,
            max_frames,
            None if track is None else _number_of("track", track, Track),
            None if normalize is None else bool(normalize),
        )
        if all(value is None for value in given):
            return self._model
        pairs = zip(given, self._choices, strict=True)
        chosen: list[Any] = [own if value is None else value for value, own in pairs]
        return self._model.with_options(*chosen)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with translated():
            yield
        for message in self._model.take_warnings():
            warnings.warn(message, PerceptaWarning, stacklevel=4)
