import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args, overload

from percepta import _native
from percepta._errors import PerceptaWarning, translated
from percepta._inputs import Input, Path, encoded_name, plan_of
from percepta._layout import Layout, Rows, Tower, layout_of

Precision = Literal["auto", "f32", "bf16", "int8"]
Progress = Callable[[float], object]


def devices() -> dict[str, str]:
    """The names that an encoder's `device` takes on this machine, each with a description."""
    return _native.devices()


class Encoder:
    """One model. Several threads may use it at once, and none holds the GIL meanwhile.

    `model` is a GGUF file, a checkpoint's folder, or a hub name: "owner/name" or
    "owner/name:file.gguf". The options are those of `percepta encode`. `download` is told each
    file's name, the bytes that have come, and their total.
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
        background: tuple[int, int, int] = (255, 255, 255),
        max_pixels: int | None = None,
        max_seconds: float | None = None,
        max_rows: int | None = None,
        max_metadata_bytes: int | None = None,
        download: Callable[[str, int, int], object] | None = None,
    ) -> None:
        if precision not in get_args(Precision):
            raise ValueError(f"precision is {precision!r}, but must be auto, f32, bf16 or int8")
        if len(background) != 3 or not all(0 <= channel <= 255 for channel in background):
            raise ValueError(f"background is {background!r}, but must be three numbers up to 255")
        options = _native.Options(
            get_args(Precision).index(precision),
            device,
            threads or 0,
            min_tokens or 0,
            max_tokens or 0,
            bool(pool),
            max_pixels or 0,
            max_seconds or 0,
            max_rows or 0,
            max_metadata_bytes or 0,
            background,
        )
        with self._calling():
            self._model = _native.Model(encoded_name(model), options, download)
        picture, sound, chosen, self.device, self.threads = self._model.describe()
        self.picture: Tower | None = picture and Tower(*picture)
        self.sound: Tower | None = sound and Tower(*sound)
        self.precision: Precision = get_args(Precision)[chosen]

    def plan(self, source: Input, *, sample_rate: int | None = None) -> Layout:
        """All that is known of the rows before they are computed."""
        with self._calling():
            return layout_of(plan_of(self._model, source, sample_rate))

    @overload
    def encode(
        self, source: Input, *, sample_rate: int | None = None, progress: Progress | None = None
    ) -> Rows: ...

    @overload
    def encode(
        self,
        source: list[Any] | tuple[Input, ...],
        *,
        sample_rate: int | None = None,
        progress: Progress | None = None,
    ) -> list[Rows]: ...

    def encode(
        self,
        source: Input | list[Any] | tuple[Input, ...],
        *,
        sample_rate: int | None = None,
        progress: Progress | None = None,
    ) -> Rows | list[Rows]:
        """The rows of a path, a file's bytes, a PIL image or an array; or of each in a list.

        An array is a picture, or sound if `sample_rate` is given. A list runs as one batch, and is
        numbered as the pictures of one prompt. `progress` is told the share that is done, and may
        raise to cancel the rest.
        """
        sources = source if isinstance(source, list | tuple) else [source]
        with self._calling():
            plans = [plan_of(self._model, each, sample_rate) for each in sources]
            results = []
            for number, plan in enumerate(plans):
                plan.set_number(number)
                layout = layout_of(plan)
                results.append(Rows(layout.shape, "float32"))
                results[-1].layout = layout
            _native.encode(plans, results, progress)
        return results if isinstance(source, list | tuple) else results[0]

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with translated():
            yield
        for message in self._model.take_warnings():
            warnings.warn(message, PerceptaWarning, stacklevel=4)
