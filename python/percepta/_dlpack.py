"""Rows in memory that other libraries share, on the host or a GPU."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from percepta import _native
from percepta._layout import Layout

# DLPack's numbers for the kinds of memory, and for CUDA's default stream.
_ON_HOST = (1, 3)
_ON_CUDA = (2, 13)
_DEFAULT_STREAM = 1


class SupportsDLPack(Protocol):
    @property
    def shape(self) -> Any: ...
    def __dlpack__(self, *words: Any, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[Any, int]: ...


@dataclass(frozen=True)
class DeviceRows:
    """float32 [rows, width] where they were computed, for `torch.from_dlpack` and its kin."""

    layout: Layout
    _array: Any = field(repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return self.layout.shape

    def __dlpack__(self, *, stream: object = None, **options: Any) -> Any:
        """The rows are finished, so no stream has anything to wait for."""
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, number = self._array.__dlpack_device__()
        return kind, number


def split(out: Any, count: int) -> Sequence[SupportsDLPack]:
    """Where each of `count` inputs' rows go, given a list of arrays or one that stacks them."""
    if isinstance(out, Sequence):
        outs = out
    elif len(out.shape) == 3:
        outs = list(out)
    elif len(out.shape) == 2 and out.shape[0] == count > 1:
        outs = [out[index : index + 1] for index in range(count)]  # Pooled vectors.
    else:
        outs = [out]
    if len(outs) != count:
        raise ValueError(f"there are {count} inputs, but {len(outs)} arrays in out")
    return outs


def target_of(out: SupportsDLPack, layout: Layout, device: str) -> _native.Target:
    """What the library may write the rows to, once its owner's work on it is done."""
    if tuple(out.shape) != layout.shape:
        raise ValueError(f"out is {list(out.shape)}, but the rows are {list(layout.shape)}")
    kind, _ = out.__dlpack_device__()
    if kind not in _ON_HOST and not (kind in _ON_CUDA and device.startswith("cuda")):
        raise ValueError(
            f"the device {device} cannot write to out's memory; give an array on the host"
        )
    # Its owner makes that stream wait for its own, and the library waits for that stream.
    exported = out if kind in _ON_HOST else out.__dlpack__(stream=_DEFAULT_STREAM)
    try:
        return _native.Target(exported)
    except TypeError:
        raise ValueError("out must be contiguous float32 that may be written to") from None
