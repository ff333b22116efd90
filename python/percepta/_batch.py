"""Encodes one input, or several in common passes."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from percepta import _native
from percepta._errors import InputError, error_of, library_call, of_item, warn
from percepta._inputs import items_of, plan_of
from percepta._layout import Layout, layout_of
from percepta._progress import Progress, Report, reporting

Result = TypeVar("Result")
# Gives the result for the input of that index, and the array that its rows are written to.
Allocate: TypeAlias = Callable[[int, Layout], tuple[Result, _native.Target]]

# A generator is read this many inputs at a time, one group ahead of the encoder.
_GROUP = 32


def name_of(source: object, index: int | None = None) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fsdecode(source)
    return "the input" if index is None else f"item {index}"


def issue_warnings(plan: _native.Plan, name: str) -> None:
    for message in plan.warnings():
        warn(f"{name}: {message}")


def encode_one(
    model: _native.Model,
    source: Any,
    sample_rate: int | None,
    allocate: Allocate[Result],
    progress: Progress,
) -> Result:
    plan = plan_of(model, source, sample_rate)
    result, target = allocate(0, layout_of(plan))
    with reporting(progress) as report:
        _native.encode([plan], [target], report)
    issue_warnings(plan, name_of(source))
    return result


@dataclass
class _Item:
    index: int
    name: str
    plan: _native.Plan
    target: _native.Target


class Batch(Generic[Result]):
    """The inputs of one prompt are numbered, and fail together. Others each fail alone."""

    def __init__(
        self,
        model: _native.Model,
        sample_rate: int | None,
        allocate: Allocate[Result],
        *,
        is_one_prompt: bool,
    ) -> None:
        self._model = model
        self._sample_rate = sample_rate
        self._allocate = allocate
        self._is_one_prompt = is_one_prompt
        self._results: list[Any] = []
        self._pending: deque[tuple[_Item, _native.Ticket]] = deque()

    def encode(self, sources: Iterable[Any], progress: Progress) -> list[Any]:
        """A generator's share that is done stays 0 until its end, since its length is unknown."""
        total = len(sources) if isinstance(sources, Sized) else 0
        items = self._plan(items_of(sources))
        with reporting(progress) as report:
            try:
                if report:
                    report(0)
                while group := list(itertools.islice(items, total or _GROUP)):
                    plans, targets = [item.plan for item in group], [item.target for item in group]
                    self._pending.extend(zip(group, _native.submit(plans, targets), strict=True))
                    while len(self._pending) > len(group):
                        self._finish_oldest(report, total)
                while self._pending:
                    self._finish_oldest(report, total)
            finally:
                _native.abandon([ticket for _, ticket in self._pending])
            if report:
                report(1)
        return self._results

    def _plan(self, sources: Iterator[Any]) -> Iterator[_Item]:
        number = 0  # Each page of a document is a picture of the prompt.
        for index, source in enumerate(sources):
            self._results.append(None)
            try:
                with library_call():
                    plan = plan_of(self._model, source, self._sample_rate)
                    if self._is_one_prompt:
                        plan.set_number(number)
            except (InputError, OSError) as error:
                self._fail(index, error)
                continue
            except (TypeError, ValueError) as error:
                raise of_item(error, index) from None
            layout = layout_of(plan)
            number += len(layout.pages) or 1
            self._results[index], target = self._allocate(index, layout)
            yield _Item(index, name_of(source, index), plan, target)

    def _finish_oldest(self, report: Report | None, total: int) -> None:
        item, ticket = self._pending[0]

        def tell(done: float) -> None:
            if report:
                report((item.index + done) / total if total else 0)

        try:
            ticket.wait(tell if report else None)
        except _native.Failure as failure:
            self._fail(item.index, error_of(*failure.args))
        else:
            issue_warnings(item.plan, item.name)
        self._pending.popleft()

    def _fail(self, index: int, error: Exception) -> None:
        if self._is_one_prompt:
            raise of_item(error, index) from None
        self._results[index] = error
