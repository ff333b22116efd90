"""Writes GGUF files of any shape, with random weights."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]

# Drawing billions of numbers takes minutes, so every tensor repeats these. A prime count keeps its
# rows apart.
POOL = np.random.default_rng(0).standard_normal(1_000_003, dtype=np.float32)


@dataclass
class Draft:
    keys: dict[str, Any]
    shapes: dict[str, Shape] = field(default_factory=dict)

    @staticmethod
    def of(path: Path) -> "Draft":
        reader = gguf.GGUFReader(path)
        keys = {k: v.contents() for k, v in reader.fields.items() if not k.startswith("GGUF.")}
        return Draft(keys, {t.name: tuple(map(int, t.shape[::-1])) for t in reader.tensors})

    def write(self, path: Path, matrices: str = "F16") -> None:
        """One tensor at a time, so that memory stays small. The file appears only when whole."""
        partial = path.with_suffix(f".{os.getpid()}.partial")
        writer = gguf.GGUFWriter(partial, self.keys["general.architecture"])
        for key, value in self.keys.items():
            if key != "general.architecture":
                writer.add_key_value(key, value, _type_of(value))
        types = {name: _storage(name, shape, matrices) for name, shape in self.shapes.items()}
        for name, shape in self.shapes.items():
            size = math.prod(shape) * gguf.GGML_QUANT_SIZES[types[name]][1]
            writer.add_tensor_info(name, shape, np.dtype(np.float32), size, types[name])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for index, (name, shape) in enumerate(self.shapes.items()):
            writer.write_tensor_data(_values(name, shape, types[name], index))
        writer.close()
        partial.replace(path)


def _type_of(value: Any) -> Any:
    return gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)


def _is_vector(shape: Shape) -> bool:
    return math.prod(shape) == max(shape)


def _storage(name: str, shape: Shape, matrices: str) -> Any:
    """As llama.cpp's converter chooses."""
    is_table = any(word in name for word in ("position_embd", "pos_embd", "class_embd"))
    if _is_vector(shape) or is_table:
        return gguf.GGMLQuantizationType.F32
    return gguf.GGMLQuantizationType[matrices if len(shape) == 2 else "F16"]


def _values(name: str, shape: Shape, storage: Any, index: int) -> NDArray[Any]:
    """Scaled so that activations stay near 1, as in a trained model."""
    size = math.prod(shape)
    noise = np.roll(POOL, 7919 * index)[:size]
    if name.endswith(("put_min", "put_max")):
        noise = np.full(size, -10 if name.endswith("min") else 10)
    elif _is_vector(shape):
        noise = 0.02 * noise + name.endswith((".weight", "_var"))
    else:
        noise = noise / math.sqrt(size / shape[0])
    encoded = gguf.quantize(noise.astype(np.float32), storage)
    return np.resize(encoded, size * len(encoded) // len(noise))
