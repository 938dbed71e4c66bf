"""Signals and deadlines at each stage of a command."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.watching import search, sending, survivors
from tests.search.driving import DATA, in_this_process, toys
from tuner.search import retrain
from tuner.search.execution import cluster
from tuner.search.recording import folder
from tuner.tracking import store

SIGNALLED = """
import signal, sys, time
class Finder:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                signal.raise_signal({number})
            except KeyboardInterrupt:
                raise ImportError("as an extension module reports it") from None
sys.meta_path.insert(0, Finder())
from tuner.__main__ import main
main()
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("module", ["typer", "duckdb"])
def test_a_signal_during_an_import_ends_the_command_quietly(module, number):
    script = SIGNALLED.format(module=module, number=int(number))
    done = subprocess.run([sys.executable, "-c", script, "data", DATA], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


@pytest.mark.parametrize(
    ("where", "signals", "whole"),
    [
        ((folder.RunFolder, "_write"), 1, True),
        ((folder.RunFolder, "_write"), 2, False),
        ((retrain.Retraining, "ask"), 1, True),
    ],
    ids=["writing", "writing twice", "retraining"],
)
def test_ctrl_c_at_the_end_says_how_to_go_on(tuner, monkeypatch, where, signals, whole):
    for name, value in (store.ENVIRONMENT | store.DEFAULTS).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unknown://")
    monkeypatch.setattr(cluster, "import_ray", lambda embedded: None)
    monkeypatch.setattr("tuner.search.run.run_on_workers", in_this_process)
    usual = getattr(*where)

    def signalled(*given, **named):
        for _ in range(signals):
            signal.raise_signal(signal.SIGINT)
        return usual(*given, **named)

    flags = f"--data {DATA} --models bprmf --set epochs=1 --trials 1 --retrain 1 --out run"
    with monkeypatch.context() as patch:
        patch.setattr(*where, signalled)
        status, out, err = tuner("search", *flags.split())
    assert status == 130 and "To go on: tuner resume run" in out + err
    assert Path("run/report.html").exists() == whole and not Path("run/retrained.csv").exists()
    assert tuner("resume", "run")[0] == 0 and Path("run/retrained.csv").exists()


def test_sigterm_while_ray_starts_is_obeyed(tmp_path):
    def meddle(driver):
        def starting():
            return any(each.name() == "gcs_server" for each in driver.children())

        return sending(signal.SIGTERM, starting)(driver)

    seen = search(tmp_path, "--models=ease", meddle=meddle, MLFLOW_TRACKING_URI="unknown://")
    assert seen.status == 130 and "Traceback" not in seen.err and not survivors(seen)
    assert seen.out.endswith("To go on: tuner resume run\n") and (seen.run / "report.html").exists()


def test_the_time_bounds_a_first_trial_that_hangs(tmp_path):
    impatient = "from tuner.search import study; study.FIRST_TRIAL = 1; import tuner.__main__ as m"
    flags = f"--models {toys('Stuck')} --set flag={tmp_path / 'stuck'} --time 1s --workers 1"
    launcher = [
        "sh",
        "-c",
        f'python=$1; shift 3; exec "$python" -c "{impatient}; m.main()" "$@"',
        "sh",
    ]
    seen = search(tmp_path, *flags.split(), launcher=launcher, MLFLOW_TRACKING_URI="unknown://")
    assert seen.status == 1 and "the time budget of 1 s was reached" in seen.out
    assert "Waiting for" in seen.err and "tuner resume run --time" in seen.err
    assert (seen.run / "report.html").exists() and not survivors(seen)
