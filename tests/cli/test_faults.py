"""Each fault, in a real search: it costs the trials in flight and nothing more."""

import os
import random
import re
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tests.cli.watching import (
    assert_whole,
    mlflow_runs,
    private_mounts,
    search,
    sending,
    survivors,
    table,
    tuner,
)
from tests.search.driving import DATA, read_journal, toys
from tuner.errors import InputError
from tuner.search.resume import prepare_resume
from tuner.settings import ResumeSettings


def finished(folder):
    with suppress(InputError):
        trials = read_journal(folder / "run" / "study.journal")[1]
        return {trial.number: vars(trial) for trial in trials if trial.status != "stopped"}
    return {}


def mirrored(folder):
    if (store := folder / "mlflow.db").exists():
        with suppress(sqlite3.Error), closing(sqlite3.connect(store)) as rows:
            return rows.execute("select count(*) from runs where status = 'FINISHED'").fetchone()[0]
    return 0


def test_lost_workers_lack_of_memory_and_a_locked_store(tmp_path):
    from ray._common.utils import get_system_memory
    from ray._private.utils import get_used_memory

    # Room enough that another test's Ray, starting or ending meanwhile, changes nothing.
    threshold = (get_used_memory() + 6e9) / get_system_memory()
    if threshold > 0.7:
        pytest.skip("needs more free memory")
    held = []

    def lock_mlflow(driver):
        """From its first child until the search has finished five more trials."""
        if not held and mirrored(tmp_path):
            store = sqlite3.connect(tmp_path / "mlflow.db", timeout=30)
            held.extend([store, store.execute("begin exclusive"), time.time()])
        if done := held and time.time() > held[2] + 7 and len(finished(tmp_path)) >= 6:
            held[0].close()
        return done

    models = toys("Slow", "DiesOnce", "Greedy", "Hog")
    seen = search(
        tmp_path,
        *f"--models {models} --set flag={tmp_path / 'died'} --trials 12".split(),
        meddle=lock_mlflow,
        RAY_memory_usage_threshold=str(threshold),
    )
    assert_whole(seen, 12)
    errors = {trial.model: trial.error for trial in seen.trials if trial.error}
    assert held and (tmp_path / "died").exists() and errors.keys() == {"Greedy", "Hog"}
    assert "raylet" not in seen.out
    assert "MemoryError" in errors["Greedy"] and "memory" in errors["Hog"]


def test_ctrl_c_sigterm_kill_9_and_a_torn_journal_in_turn(tmp_path):
    flag = tmp_path / "stuck"
    flags = f"--models {toys('Bowl', 'Stuck')} --set flag={flag} --trials 4 --workers 1"
    first = search(tmp_path, *flags.split(), meddle=sending(signal.SIGINT, flag.exists))
    assert first.status == 130 and "Traceback" not in first.err
    assert first.out.endswith("To go on: tuner resume run\n")
    assert [trial.status for trial in first.trials] == ["complete", "stopped"]
    assert {row["model"] for row in table(first.run / "front.csv")} == {"Bowl"}
    _, parent, children = mlflow_runs(tmp_path)
    assert [run.info.status for run in (parent, *children)] == ["KILLED", "FINISHED", "KILLED"]
    assert not survivors(first)

    flag.unlink()
    second = tuner(tmp_path, "resume", "run", meddle=sending(signal.SIGTERM, flag.exists))
    assert second.status == 130 and not survivors(second)

    def stuck_and_locked():
        if stuck := flag.exists():
            with pytest.raises(InputError, match="in use"):
                prepare_resume(ResumeSettings(run=tmp_path / "run"))
        return stuck

    flag.unlink()
    killed = tuner(tmp_path, "resume", "run", meddle=sending(signal.SIGKILL, stuck_and_locked))
    assert killed.status == -signal.SIGKILL and not survivors(killed, patience=15)
    words = " ".join(word for words in killed.processes.values() for word in words)
    (scratch,) = set(re.findall(r"--temp[-_]dir=(\S+/tuner-\w{8})\b", words))
    assert not Path(scratch).exists()

    with (tmp_path / "run" / "study.journal").open("a") as file:
        file.write('{"op_code":8,"worker_id":"half a li')
    last = tuner(tmp_path, "resume", "run", "--trials", "5")
    assert_whole(last, 5)
    assert vars(last.trials[0]) == vars(first.trials[0]) and last.trials[1].model == "Stuck"


def test_a_worker_that_leaks_is_replaced(tmp_path):
    (pids := tmp_path / "pids").mkdir()
    flags = f"--models {toys('Leaky')} --set folder={pids} --trials 2 --workers 1 --memory 3GB"
    seen = search(tmp_path, *flags.split(), MLFLOW_TRACKING_URI="unknown://")
    assert [trial.status for trial in seen.trials] == ["complete"] * 2
    assert len(list(pids.iterdir())) == 2 and "may be leaking" in seen.err


@private_mounts
def test_a_full_disk_stops_the_search_and_it_resumes_elsewhere(tmp_path):
    (tmp_path / "small").mkdir()
    on_small_disk = 'mount -t tmpfs -o size=48k none small; "$@"; s=$?; cp -a small/run .; exit $s'
    full = tuner(
        tmp_path,
        *f"search --data {DATA} --models {toys('Bowl')} --trials 12 --out small/run".split(),
        "--strengths=2",
        "--workers=1",
        launcher=["unshare", "-m", "sh", "-c", on_small_disk, "sh"],
    )
    assert full.status == 1 and "Traceback" not in full.err and not survivors(full)
    assert "disk is full" in full.err and "tuner resume small/run" in full.err
    kept = finished(tmp_path)
    assert 0 < len(kept) < 12

    assert_whole(tuner(tmp_path, "resume", "run"), 12)
    assert all(finished(tmp_path)[number] == trial for number, trial in kept.items())


@pytest.mark.skipif(not os.environ.get("TUNER_SOAK"), reason="takes minutes: set TUNER_SOAK=1")
def test_twenty_kills_at_random_moments_lose_nothing(tmp_path):
    chance, budget, kept, kills = random.Random(0), 160, {}, []

    def meddling():
        # Most kills wait for the search to get going; the others fall while Ray is starting.
        due = time.time() + chance.uniform(3, 8) if kills and chance.random() < 0.3 else None

        def meddle(driver):
            nonlocal due
            if due is None and len(finished(tmp_path)) > len(kept):
                due = time.time() + chance.uniform(0, 2)
            if due is None or time.time() < due or len(kills) == 20:
                return False
            workers = []
            with suppress(psutil.Error):
                titles = ("ray::Worker", "ray::_Inner")
                workers = [each for each in driver.children(True) if each.name().startswith(titles)]
            victim = chance.choice(workers) if workers and chance.random() < 0.7 else driver
            victim.kill()
            kills.append("driver" if victim is driver else "worker")
            due = time.time() + chance.uniform(0.5, 4)
            return victim is driver

        return meddle

    flags = f"--models {toys('Slow')} --trials {budget} --strengths 2"
    seen = search(tmp_path, *flags.split(), meddle=meddling())
    while True:
        assert not survivors(seen, patience=15)
        now = finished(tmp_path)
        assert all(now[number] == trial for number, trial in kept.items())
        if seen.status != -signal.SIGKILL:
            break
        kept, seen = now, tuner(tmp_path, "resume", "run", meddle=meddling())
    assert len(kills) == 20 and set(kills) == {"driver", "worker"}
    assert_whole(seen, budget)
    assert all(trial.status == "complete" for trial in seen.trials)
    print({victim: kills.count(victim) for victim in set(kills)})
