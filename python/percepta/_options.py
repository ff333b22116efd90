"""The options that shape an input's rows, from the library's one table of them."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from percepta import _native

OptionValue: TypeAlias = bool | int | float | str | Sequence[int] | None


@dataclass(frozen=True)
class InputOption:
    name: str
    type: Literal["flag", "integer", "number", "choice", "colour", "text"]
    help: str
    choices: tuple[str, ...]


def input_options() -> dict[str, InputOption]:
    """The keywords that an encoder takes, and each of its calls too."""
    return dict(_OPTIONS)


_OPTIONS = {
    row["name"]: InputOption(choices=tuple(filter(None, row.pop("choices").split("|"))), **row)
    for row in _native.input_options()
}


def _as_text(option: InputOption, value: Any) -> str:
    if option.type == "flag":
        return "true" if value else "false"
    if option.type in ("integer", "number"):
        if not isinstance(value, numbers.Real):
            raise TypeError(f"{option.name} is {value!r}, but must be a number")
        return repr(float(value))
    if option.type == "colour" and not isinstance(value, str):
        if len(value) != 3 or not all(0 <= level <= 255 for level in value):
            raise ValueError(f"{option.name} is {value!r}, but must be three levels from 0 to 255")
        return bytes(map(int, value)).hex()
    if option.name == "pages" and isinstance(value, Sequence) and not isinstance(value, str):
        return (
            ",".join(map(str, value)) or "0"
        )  # The library refuses that, as it must an empty list.
    return str(value)


def as_texts(options: Mapping[str, OptionValue]) -> dict[str, str]:
    """The options as the library reads them. One that is None is left as it was."""
    for name in options.keys() - _OPTIONS.keys():
        raise TypeError(f"there is no option {name!r}; those of an input are {', '.join(_OPTIONS)}")
    return {
        name: _as_text(_OPTIONS[name], value)
        for name, value in options.items()
        if value is not None
    }
