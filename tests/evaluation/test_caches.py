"""No result, and no cost, depends on a cache."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tuner_models
from tests.search.toys import popular
from tuner.data import DataOptions, load
from tuner.evaluation.task import Task
from tuner.evaluation.trial import fit_once
from tuner_models.base import Context, Model
from tuner_models.cache import Cache
from tuner_models.ops.compiling import jit


@pytest.fixture(scope="module")
def split():
    return load(DataOptions(data="demo:3000")).split


@pytest.fixture
def clock(monkeypatch):
    """Time passes only when it is told to."""
    passed = []
    monkeypatch.setattr(time, "perf_counter", lambda: float(sum(passed)))
    return passed.append


def test_cached_work_is_charged_at_what_it_cost(split, tmp_path, clock):
    computed = []

    class Nested(Model):
        def fit(self, train, ctx):
            def work(name, seconds, then=dict):
                def compute():
                    computed.append(name)
                    clock(seconds)
                    return {"x": np.ones(1)} | then()

                return ctx.cache.get(train, (name,), compute)

            clock(1)
            assert work("outer", 20, lambda: work("inner", 300)).keys() == {"x"}
            yield popular(train, ctx)

    def seconds(rules=2):
        ctx = Context(cache=Cache(tmp_path))
        return fit_once(Nested(), Task(split, rules=rules), ctx, pick_epoch=False).val["seconds"]

    assert [seconds(), seconds(), seconds(rules=1)] == [321, 321, 1]
    assert computed == ["outer", "inner"]


def test_compiling_is_not_charged(split):
    class Compiles(Model):
        def fit(self, train, ctx):
            began = time.perf_counter()
            jit()(lambda x: np.sort(x).sum() + began)(np.ones(3))
            took.append(time.perf_counter() - began)
            yield popular(train, ctx)

    took = []
    point = fit_once(Compiles(), Task(split), Context(), pick_epoch=False)
    assert point.val["seconds"] < took[0] / 2


def test_an_entry_that_is_cut_short_or_of_other_code_is_computed_again(
    split, tmp_path, monkeypatch
):
    count = iter(range(9))

    def get(**options):
        cache = Cache(tmp_path, **options)
        return cache.get(split.train, ("x",), lambda: {"x": np.full(99, next(count))})["x"][0]

    assert [get(), get()] == [0, 0]
    os.truncate(next(tmp_path.glob("*.safetensors")), 200)
    assert [get(), get(), get(version="a plug-in was edited")] == [1, 1, 2]
    monkeypatch.setattr("tuner_models.cache.source_digest", lambda: "after git pull")
    assert get() == 3


def test_a_cache_that_cannot_be_written_keeps_nothing(split, tmp_path):
    (tmp_path / "file").touch()
    cache = Cache(tmp_path / "file" / "cache")
    assert cache.get(split.train, ("x",), lambda: {"x": np.ones(1)}) == {"x": 1}


def test_a_kernel_follows_the_kernels_that_it_calls_and_needs_no_cache(tmp_path):
    ops = tmp_path / "tuner_models" / "ops"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(tuner_models.__file__).parent, ops.parent, ignore=ignored)
    kernel = "from tuner_models.ops.compiling import jit\n{}\n@jit()\ndef {}(): return {}\n"
    (ops / "outer.py").write_text(kernel.format("from .shared import one", "two", "2 * one()"))

    def answer(value):
        (ops / "shared.py").write_text(kernel.format("", "one", value))
        script = "from tuner_models.ops.outer import two; print(two(), len(two.stats.cache_hits))"
        env = {"HOME": os.devnull, "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output(
            [sys.executable, "-c", script], cwd=tmp_path, env=env
        ).split()

    assert [answer(1), answer(1), answer(4)] == [[b"2", b"0"], [b"2", b"1"], [b"8", b"0"]]
    for entry in ops.glob("__pycache__/*.nb?"):
        os.truncate(entry, 30)
    assert answer(4) == [b"8", b"0"]
    shutil.rmtree(ops / "__pycache__")
    (ops / "__pycache__").touch()  # even root cannot make the folder now
    assert answer(5) == [b"10", b"0"]
