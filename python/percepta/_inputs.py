"""Plans each kind of input."""

import io
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from percepta import _native
from percepta._errors import InputError, PerceptaWarning


@dataclass(frozen=True)
class Frames:
    """A clip that is already decoded: RGB arrays or PIL images of one size, with times in seconds.

    All are encoded, unless `fps` is given or a limit allows fewer. `seconds` is when the last one
    ends; by default it lasts as long as most.
    """

    frames: Sequence[Image.Image | NDArray[np.uint8]] | NDArray[np.uint8]
    times: Sequence[float] | NDArray[Any]
    seconds: float | None = None


@dataclass(frozen=True)
class Text:
    """Words to encode, where a bare `str` would be a path."""

    text: str

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"Text takes one str, not {type(self.text).__name__}")


Path: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = (
    Path | bytes | bytearray | memoryview | Image.Image | NDArray[Any] | Frames | Text
)


def encoded_name(path: Path) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError(f"{path!r}: a name cannot hold a null character")
    return name


def plan_of(model: _native.Model, source: Input, sample_rate: int | None) -> _native.Plan:
    if isinstance(source, str | os.PathLike):
        return model.plan_file(encoded_name(source))
    if isinstance(source, bytes | bytearray | memoryview):
        return model.plan_bytes(bytes(source))
    if isinstance(source, Image.Image):
        return _plan_image(model, source)
    if isinstance(source, Frames):
        return _plan_frames(model, source)
    if isinstance(source, Text):
        return model.plan_text(source.text.encode(errors="surrogatepass"))
    if not hasattr(source, "__array__"):
        raise TypeError(f"give a path, bytes, a PIL image or an array, not {type(source).__name__}")
    array = np.asarray(source)
    if sample_rate is not None:
        return model.plan_samples(_mono(array), sample_rate)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise InputError(
            f"a picture must be uint8 [height, width] or [height, width, 3 or 4], "
            f"a clip needs percepta.Frames, "
            f"and sound needs a sample_rate; this is {array.dtype} {list(array.shape)}"
        )
    if array.shape[2:] == (3,):
        return model.plan_pixels(np.ascontiguousarray(array))
    return _plan_image(model, Image.fromarray(array))


def _plan_frames(model: _native.Model, clip: Frames) -> _native.Plan:
    arrays: list[NDArray[np.uint8]] = []
    for number, frame in enumerate(clip.frames):
        is_opaque = isinstance(frame, Image.Image) and frame.mode in ("1", "L", "P", "YCbCr")
        if isinstance(frame, Image.Image) and is_opaque and not frame.has_transparency_data:
            array = np.asarray(frame.convert("RGB"))
        else:
            array = np.ascontiguousarray(frame)
        if array.dtype != np.uint8 or array.shape[2:] != (3,):
            raise InputError(
                f"a frame must be RGB, as uint8 [height, width, 3]; "
                f"frame {number} is {array.dtype} {list(array.shape)}"
            )
        if arrays and array.shape != arrays[0].shape:
            raise InputError(f"frame {number} is not of the first frame's size; resize it")
        arrays.append(array)
    if not arrays or len(arrays) != len(clip.times):
        raise InputError(
            f"there are {len(arrays)} frames and {len(clip.times)} times; give a time for each"
        )
    return model.plan_frames(arrays, [float(time) for time in clip.times], clip.seconds or 0)


def _plan_image(model: _native.Model, image: Image.Image) -> _native.Plan:
    """Transparency and depth are left to the library, so that they come out as from a file."""
    image = ImageOps.exif_transpose(image)
    if image.mode == "F":
        raise InputError("an image of floats has no agreed range; scale it to 8 bits")
    if not image.has_transparency_data and not image.mode.startswith("I"):
        return model.plan_pixels(np.asarray(image.convert("RGB")))
    file = io.BytesIO()
    image = _narrowed(image) if image.mode.startswith("I") else image.convert("RGBA")
    image.save(file, "PNG", compress_level=0)
    return model.plan_bytes(file.getvalue())


def _narrowed(image: Image.Image) -> Image.Image:
    """Mode I holds 8-bit values as often as 16-bit ones, and only they can tell."""
    values = np.asarray(image)
    if values.max() > 65535:
        raise InputError(
            "an image of 32-bit integers has no agreed range; scale it to 8 or 16 bits"
        )
    is_8_bit = image.mode == "I" and values.max() <= 255
    return Image.fromarray(values.clip(0).astype(np.uint8 if is_8_bit else np.uint16))


def _mono(samples: NDArray[Any]) -> NDArray[np.float32]:
    if samples.dtype in (np.int16, np.int32):
        samples = samples / -float(np.iinfo(samples.dtype).min)
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2):
        raise InputError(
            f"sound must be floats, int16 or int32, with one axis or two; "
            f"this is {samples.dtype} {list(samples.shape)}"
        )
    if samples.ndim == 2:  # Libraries disagree on which axis has the channels.
        axis = int(samples.shape[1] <= samples.shape[0])
        energy = np.square(samples, dtype=np.float32).sum()
        channels, samples = samples.shape[axis], samples.mean(axis=axis)
        if np.square(samples, dtype=np.float32).sum() * channels**2 < 0.05 * energy:
            message = "the channels are in opposite phase, so their mean is nearly silent; give one"
            warnings.warn(message, PerceptaWarning, stacklevel=5)
    return np.ascontiguousarray(samples, np.float32)
