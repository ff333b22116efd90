"""The arrays that encoding returns."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from percepta._layout import Layout


class Rows(np.ndarray[tuple[int, int], np.dtype[np.float32]]):
    """A float32 array [rows, width] with its `layout`. What is made from it has none."""

    layout: Layout

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __array_function__(
        self, function: Callable[..., Any], types: Any, words: Any, options: Any
    ) -> Any:
        """`np.stack` of a batch gives what `np.asarray` of it does."""
        is_plain_stack = function is np.stack and not options and len(words) == 1
        if is_plain_stack and isinstance(words[0], RowsList):
            return np.asarray(words[0])
        return super().__array_function__(function, types, words, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.ndarray.view, (np.asarray(self), Rows), vars(self)

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state)


class RowsList(list[Rows]):
    """The rows of each input of a batch.

    As one array, pooled vectors are [inputs, width], and other rows [inputs, rows, width].
    """

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(
                "the inputs' rows are not contiguous, so they become one array only by a copy"
            )
        if len({rows.shape for rows in self}) > 1:
            raise ValueError("the inputs' rows differ in number; join them with numpy.concatenate")
        stacked = np.array([np.asarray(rows) for rows in self], dtype or np.float32)
        are_vectors = all(rows.layout.tower.pooled and not rows.layout.frames for rows in self)
        return stacked[:, 0] if self and are_vectors else stacked


def empty_rows(layout: Layout) -> Rows:
    rows = Rows(layout.shape, "float32")
    rows.layout = layout
    return rows
