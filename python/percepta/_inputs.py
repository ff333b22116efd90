"""Tells one input from a batch, and plans each kind of input."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, Sized
from dataclasses import dataclass
from typing import IO, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from percepta import _native
from percepta._errors import InputError, warn


class SupportsArray(Protocol):
    """A NumPy array, or a tensor of PyTorch, JAX and their kin."""

    def __array__(self) -> NDArray[Any]: ...


@dataclass(frozen=True, repr=False)
class Frames:
    """A clip that is already decoded: RGB arrays or PIL images of one size, with times in seconds.

    All are encoded, unless `fps` is given or a limit allows fewer. `seconds` is when the last one
    ends; by default it lasts as long as most.
    """

    frames: Iterable[Image.Image | SupportsArray]
    times: Iterable[float]
    seconds: float | None = None

    def __repr__(self) -> str:
        count = len(self.frames) if isinstance(self.frames, Sized) else "uncounted"
        return f"<percepta.Frames: {count} frames>"


@dataclass(frozen=True)
class Text:
    """Words to encode, where a bare `str` would be a path."""

    text: str

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise TypeError(f"Text takes one str, not {type(self.text).__name__}")


Path: TypeAlias = str | os.PathLike[str]
Content: TypeAlias = bytes | bytearray | memoryview
Input: TypeAlias = Path | Content | IO[bytes] | Image.Image | SupportsArray | Frames | Text

_MOST_USUAL_CHANNELS = 8  # As in 7.1 surround sound.


def encoded_name(path: Path) -> bytes:
    name = os.fsencode(path)
    if b"\0" in name:
        raise ValueError(f"{path!r}: a name cannot hold a null character")
    return name


def is_batch(source: object, sample_rate: int | None) -> bool:
    """Whether this is several inputs: an iterable of them, or an array with a further axis."""
    if isinstance(source, str | os.PathLike | Content) or hasattr(source, "read"):
        return False
    if _is_array(source):
        dtype_kind = getattr(getattr(source, "dtype", None), "kind", None)
        holds_paths = dtype_kind in ("O", "U", "T")
        batch_axes = 1 if holds_paths else 4 if sample_rate is None else 3
        return len(getattr(source, "shape", ())) == batch_axes
    # The results are in the inputs' order, which a set does not have.
    return isinstance(source, Iterable) and not isinstance(source, Mapping | Set)


def items_of(batch: Iterable[Any]) -> Iterator[Any]:
    """The library reads pixels in place, and later. A generator may by then have filled the same
    array with its next picture, so its arrays are copied."""
    if isinstance(batch, Sequence) or _is_array(batch):
        return iter(batch)
    return (_to_numpy(item).copy() if _is_array(item) else item for item in batch)


def plan_of(model: _native.Model, source: Any, sample_rate: int | None) -> _native.Plan:
    if isinstance(source, str | os.PathLike):
        return model.plan_file(encoded_name(source))
    if isinstance(source, Content):
        return model.plan_bytes(bytes(source))
    if isinstance(source, Image.Image):
        return _plan_image(model, source)
    if isinstance(source, Frames):
        return _plan_frames(model, source)
    if isinstance(source, Text):
        return model.plan_text(source.text.encode(errors="surrogatepass"))
    if hasattr(source, "read"):
        return model.plan_bytes(_read(source))
    if not _is_array(source):
        raise TypeError(
            f"give a path, bytes, a file object, a PIL image or an array, "
            f"not {type(source).__name__}"
        )
    if sample_rate is not None:
        return model.plan_samples(_mono(_to_numpy(source)), sample_rate)
    return _plan_pixels(model, _to_numpy(source))


def _is_array(source: object) -> bool:
    return hasattr(source, "__array__") or hasattr(source, "__dlpack__")


def _to_numpy(array: Any) -> NDArray[Any]:
    if hasattr(array, "detach"):  # PyTorch converts no tensor with a gradient, or on a GPU.
        array = array.detach().cpu()
    return np.asarray(array) if hasattr(array, "__array__") else np.from_dlpack(array)


def _read(file: IO[bytes]) -> bytes:
    content = None if isinstance(file, io.TextIOBase) else file.read()
    if not isinstance(content, Content):
        raise TypeError("a file object must give bytes; open it with the mode 'rb'")
    if not content:
        raise InputError("the file object is empty or at its end; rewind it with seek(0)")
    return bytes(content)


def _channels_last(pixels: NDArray[Any]) -> NDArray[Any]:
    """PyTorch keeps a picture as [channels, height, width]. Grey loses its axis of channels."""
    if pixels.ndim != 3:
        return pixels
    if pixels.shape[2] not in (1, 3, 4) and pixels.shape[0] in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    return pixels[:, :, 0] if pixels.shape[2] == 1 else pixels


def _plan_pixels(model: _native.Model, array: NDArray[Any]) -> _native.Plan:
    pixels = _channels_last(array)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise InputError(
            f"an image must be uint8, not normalized, as [height, width] or with 1, 3 or 4 "
            f"channels first or last; video needs percepta.Frames, and audio needs a sample_rate; "
            f"this is {array.dtype} {list(array.shape)}"
        )
    if pixels.shape[2:] == (3,):
        return model.plan_pixels(np.ascontiguousarray(pixels))
    return _plan_image(model, Image.fromarray(pixels))


def _plan_frames(model: _native.Model, clip: Frames) -> _native.Plan:
    arrays: list[NDArray[np.uint8]] = []
    for number, frame in enumerate(items_of(clip.frames)):
        is_opaque = isinstance(frame, Image.Image) and frame.mode in ("1", "L", "P", "YCbCr")
        if is_opaque and not frame.has_transparency_data:
            frame = frame.convert("RGB")
        array = _to_numpy(frame) if _is_array(frame) else np.asarray(frame)
        array = np.ascontiguousarray(_channels_last(array))
        if array.dtype != np.uint8 or array.shape[2:] != (3,):
            raise InputError(
                f"a frame must be RGB, as uint8 [height, width, 3] or [3, height, width]; "
                f"frame {number} is {array.dtype} {list(array.shape)}"
            )
        if arrays and array.shape != arrays[0].shape:
            raise InputError(f"frame {number} differs in size from the first; resize it")
        arrays.append(array)
    times = [float(time) for time in clip.times]
    if not arrays or len(arrays) != len(times):
        raise InputError(
            f"there are {len(arrays)} frames and {len(times)} times; give a time for each"
        )
    return model.plan_frames(arrays, times, clip.seconds or 0)


def _plan_image(model: _native.Model, image: Image.Image) -> _native.Plan:
    """Transparency, depth and profiles are left to the library, to come out as from a file."""
    image = ImageOps.exif_transpose(image)
    if image.mode == "F":
        raise InputError("an image of floats has no standard range; scale it to 8 bits")
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):
        image = _narrowed(image)
    elif image.has_transparency_data:
        image = image.convert("LA" if Image.getmodebase(image.mode) == "L" else "RGBA")
    elif not profile:
        return model.plan_pixels(np.asarray(image.convert("RGB")))
    elif image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    file = io.BytesIO()
    image.save(file, "TIFF", compression="raw", icc_profile=profile)
    return model.plan_bytes(file.getvalue())


def _narrowed(image: Image.Image) -> Image.Image:
    """Mode I holds 8-bit values as often as 16-bit ones, and only they can tell."""
    values = np.asarray(image)
    if values.max() > 65535:
        raise InputError(
            "an image of 32-bit integers has no standard range; scale it to 8 or 16 bits"
        )
    is_8_bit = image.mode == "I" and values.max() <= 255
    return Image.fromarray(values.clip(0).astype(np.uint8 if is_8_bit else np.uint16))


def _mono(samples: NDArray[Any]) -> NDArray[np.float32]:
    if samples.dtype in (np.int16, np.int32):
        samples = samples / -float(np.iinfo(samples.dtype).min)
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2):
        raise InputError(
            f"audio must be floats, int16 or int32, with one axis or two; "
            f"this is {samples.dtype} {list(samples.shape)}"
        )
    if samples.ndim == 2:  # Libraries disagree on which axis has the channels.
        axis = int(samples.shape[1] <= samples.shape[0])
        energies = np.square(samples, dtype=np.float32).sum(axis=1 - axis)
        loudest = np.take(samples, energies.argmax(), axis=axis) if samples.size else samples
        channels, samples = samples.shape[axis], samples.mean(axis=axis)
        if channels > _MOST_USUAL_CHANNELS:
            warn(
                f"the array is taken as one recording of {channels} channels, which are averaged; "
                f"give a batch of recordings as [count, 1, samples]"
            )
        elif np.square(samples, dtype=np.float32).sum() * channels**2 < energies.sum() / 4:
            warn("the channels are in opposite phase and would cancel, so the loudest is encoded")
            samples = loudest
    return np.ascontiguousarray(samples, np.float32)
