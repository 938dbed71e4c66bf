"""Results go to standard output and all else to standard error. Text is never read as markup."""

import ctypes
import json
import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from tuner.report.text import printable

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)
_answers: list[str] = []


def say(line: str) -> None:
    err.print(printable(line), soft_wrap=True)


def complain(line: str) -> None:
    err.print(printable(line), soft_wrap=True, style="red")


def show(line: str) -> None:
    out.print(printable(line), soft_wrap=True)


def show_json(content: Mapping[str, Any]) -> None:
    """Only within `json_alone`, which prints it on leaving."""
    _answers.append(json.dumps(_finite(content), indent=2, default=str))


@contextmanager
def json_alone() -> Iterator[None]:
    """Send whatever plug-ins and libraries print, from C too, to standard error."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        ctypes.CDLL(None).fflush(None)
        os.dup2(kept, 1)
        os.close(kept)
        while _answers:
            print(_answers.pop())


def plain_table(*titles: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for title in titles:
        table.add_column(title, overflow="fold")
    return table


def show_metrics(parts: Mapping[str, Mapping[str, float]]) -> None:
    table = plain_table("metric", *parts)
    for name in dict.fromkeys(name for values in parts.values() for name in values):
        table.add_row(name, *(f"{v[name]:.6g}" if name in v else "" for v in parts.values()))
    out.print(table)


def _finite(content: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(content, Mapping):
        return {key: _finite(value) for key, value in content.items()}
    if isinstance(content, list | tuple):
        return [_finite(value) for value in content]
    return None if isinstance(content, float) and not math.isfinite(content) else content
