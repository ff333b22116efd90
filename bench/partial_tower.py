"""Simulates, in PyTorch, a tower that runs only on the patches that differ from a reference's.

Each linear computes the rows of the active patches, and takes the others from the reference. Those
patches thus keep the reference's keys, values and outputs.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, max_pool2d

PATCH = 16


@dataclass(frozen=True)
class Design:
    """Which patches are active, besides those whose pixels changed."""

    name: str
    whole_blocks: bool = True  # All that are merged into one row with a changed patch.
    ring: int = 0  # All within so many patches of those.
    last_layers: int = 0  # In so many layers, all.
    followers: int = 0  # In each layer, so many more: those whose attention's result moved most.


@dataclass
class Reference:
    pixels: Tensor
    outputs: dict[Any, Tensor] = field(default_factory=dict)  # Of each linear.
    attended: dict[Any, Tensor] = field(default_factory=dict)  # The result of each attention.


@dataclass
class Run:
    rows: Tensor
    reference: Reference
    share: float  # Of the linears' arithmetic.


class PartialTower:
    def __init__(self, layers: Any, merge: int, encode: Callable[[Tensor], Tensor]) -> None:
        self.depth, self.merge, self.encode = len(layers), merge, encode
        for index, layer in enumerate(layers):
            for name, module in layer.named_modules():
                if isinstance(module, torch.nn.Linear):
                    ends_attention = "out_proj" in name or "o_proj" in name
                    module.forward = partial(self._linear, module, index, ends_attention)

    def run(self, pixels: Tensor, design: Design, reference: Reference | None = None) -> Run:
        """Without a reference, the rows are exact."""
        self._design, self._before, self._after = design, reference, Reference(pixels)
        self._done = self._whole = 0
        if reference is not None:
            self._active = self._changed(pixels, reference.pixels)
        rows = self.encode(pixels)
        return Run(rows, self._after, self._done / self._whole)

    def _changed(self, pixels: Tensor, before: Tensor) -> Tensor:
        cell, ring = self.merge if self._design.whole_blocks else 1, self._design.ring
        cells = max_pool2d((pixels != before).any(0)[None].float(), PATCH * cell)
        patches = cells.repeat_interleave(cell, 1).repeat_interleave(cell, 2)
        return max_pool2d(patches, 2 * ring + 1, 1, ring).flatten() > 0

    def _linear(self, module: Any, layer: int, ends_attention: bool, x: Tensor) -> Tensor:
        before, rows = self._before, x[0]
        if before is None or layer >= self.depth - self._design.last_layers:
            self._active = torch.ones(len(rows), dtype=torch.bool)
        if ends_attention:
            stale = rows if before is None else before.attended[module]
            moved = (rows - stale).norm(dim=1).masked_fill(self._active, -1)
            self._active[moved.topk(self._design.followers).indices] = True
            self._after.attended[module] = torch.where(self._active[:, None], rows, stale)
        result = linear(rows[self._active], module.weight, module.bias)
        self._done += len(result) * module.weight.numel()
        self._whole += len(rows) * module.weight.numel()
        if before is not None:
            result = before.outputs[module].index_put((self._active,), result)
        self._after.outputs[module] = result
        return result[None]
