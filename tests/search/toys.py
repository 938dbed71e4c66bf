"""Plug-in models that misbehave in known ways."""

import json
import os
import signal
import time
from pathlib import Path
from typing import Annotated, ClassVar

from tuner_models import ops
from tuner_models.base import Choice, Model, Range
from tuner_models.scorers import Products


def popular(train, ctx, scale=1.0):
    counts = ops.binary(train).sum(axis=0)[None] * scale
    ones = train.sum(axis=1)[:, None] * 0 + 1
    return Products([ops.dense(ones, ctx.device), ops.dense(counts, ctx.device)])


class Bowl(Model):
    x: Annotated[float, Range(0.0, 1.0)] = 0.05
    y: Annotated[float, Range(1e-3, 1.0, log=True)] = 1e-3

    def fit(self, train, ctx):
        yield popular(train, ctx)


class Small(Bowl):
    x: Annotated[int, Range(1, 3)] = 2
    y: Annotated[str, Choice("plain", "=1+1")] = "plain"


class Slope(Bowl):
    x: Annotated[float, Range(0.0, 1.0)] = 0.5
    y: float = 0.5
    epochs: int = 1000

    def fit(self, train, ctx):
        for _ in range(self.epochs):
            time.sleep(0.02)
            yield popular(train, ctx)


class Raises(Bowl):
    def fit(self, train, ctx):
        raise ArithmeticError("[bold]no luck[/bold]")


class Nan(Model):
    def fit(self, train, ctx):
        yield popular(train, ctx, float("nan"))


class Dies(Model):
    def fit(self, train, ctx):
        os.kill(os.getpid(), signal.SIGKILL)


class DiesOnce(Model):
    flag: str = ""

    def fit(self, train, ctx):
        if not Path(self.flag).exists():
            Path(self.flag).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        yield popular(train, ctx)


class Greedy(Model):
    def fit(self, train, ctx):
        yield bytearray(1 << 60)


class Hog(Model):
    """Takes memory until Ray ends it."""

    def fit(self, train, ctx):
        held = []
        for _ in range(50):
            held.append(b"x" * (200 << 20))
            time.sleep(0.01)
        time.sleep(10)
        yield popular(train, ctx)


class Slow(Bowl):
    def fit(self, train, ctx):
        time.sleep(0.3)
        yield popular(train, ctx)


class Stuck(Model):
    """Says that it has begun, then ignores every deadline. Run again, it works."""

    flag: str = ""

    def fit(self, train, ctx):
        if not Path(self.flag).exists():
            Path(self.flag).touch()
            time.sleep(600)
        yield popular(train, ctx)


class Huge(Bowl):
    way_out: ClassVar[str] = "Shrink it."

    def memory(self, shape):
        return 10**15


class Wide(Bowl):
    """Needs 10 GB times x."""

    def memory(self, shape):
        return int(1e10 * self.x)


class Witness(Bowl):
    """Writes down where it ran."""

    folder: str = ""

    def fit(self, train, ctx):
        names = [name for name in os.environ if name.startswith(("RAY_", "MLFLOW_"))]
        seen = {name: os.environ[name] for name in names if "TOKEN" not in name}
        Path(self.folder, f"{os.getpid()}.json").write_text(json.dumps(seen))
        time.sleep(0.2)
        yield popular(train, ctx)


class Leaky(Witness):
    """Keeps a gigabyte for as long as its process lives."""

    def fit(self, train, ctx):
        KEPT.append(b"x" * 10**9)
        yield from super().fit(train, ctx)


KEPT = []
