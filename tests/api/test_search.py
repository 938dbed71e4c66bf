import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

import tuner
from tests.export.runs import shop
from tests.search.driving import toys


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUNER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def test_the_name_is_callable_whatever_came_first_and_loads_nothing():
    script = """
import sys, pickle
from tuner.results.point import Point
import tuner
from tuner import search
assert not {"numpy", "pydantic", "ray", "mlflow"} & sys.modules.keys()
import tuner.search.run
assert callable(tuner.search) and callable(tuner.search.run.run)
assert pickle.loads(pickle.dumps(search)) is tuner.search
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_wrong_input_is_an_input_error_and_leaves_no_file():
    with pytest.raises(tuner.InputError, match="Did you mean 'ndcg'"):
        tuner.search(shop(), objectives=["ndgc"])
    with pytest.raises(tuner.InputError, match=re.escape("file.py:Name")):
        tuner.search(shop(), models=[pd.DataFrame])
    assert not [path for path in Path().rglob("*") if path.is_file()]


def test_an_interrupt_keeps_what_is_finished_and_the_run_exports(capsys):
    flag, over = Path("begun").absolute(), threading.Event()

    def interrupt():
        while not over.wait(0.05):
            if flag.exists():
                return signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return None

    def state():
        return dict(os.environ), [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)]

    # A shell that starts pytest in the background has it ignore Ctrl-C.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    before, settings = state(), {"workers": 1, "out": "run", "set": {"Stuck.flag": flag}}
    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt, match=r"open_run\('run'\)"):
            tuner.search(shop(), models=toys("Bowl", "Stuck"), trials=2, **settings)
        assert state() == before
    finally:
        over.set()
        signal.signal(signal.SIGINT, inherited)
    assert "interactions" in capsys.readouterr().err

    run = tuner.open_run("run")
    for name in "front", "points", "baseline":
        written, frame = pd.read_csv(f"run/{name}.csv"), getattr(run, name)
        assert len(frame) and set(written) <= set(frame)
        measured = [column for column in written if column.startswith("val_")]
        pd.testing.assert_frame_equal(frame[measured], written[measured], check_dtype=False)
    assert set(run.points.model) == {"Bowl"} and run.hypervolume > 0
    assert run.plot("front.pdf")._repr_png_().startswith(b"\x89PNG")
    assert Path("front.pdf").read_bytes().startswith(b"%PDF")

    row = run.front.iloc[-1]
    model = run.export("model", trial=row.trial, point=row.point, quiet=True)
    assert model.about["retrained_val"]["aplt"] == pytest.approx(row.val_aplt)
    assert len(model.recommend(["007", "stranger"])) == 40
    assert not capsys.readouterr().err
