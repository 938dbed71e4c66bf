"""Placement on declared GPUs that do not exist, with the trials computing on the CPU."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.search.driving import DATA, plan_for, toys
from tests.search.execution.hosting import hosted
from tuner.plugins import Code
from tuner.search.job import Job, Payload

ON_THE_CPU = """
from tuner.cli import main
from tuner.search.execution import gpu
gpu.DEVICE = "cpu"
main()
"""
PLUG_IN = """
import json, os, time
from pathlib import Path
from tuner_models.classic.bprmf import BPRMF

class Placed(BPRMF):
    folder: str = ""
    together: int = 1

    @classmethod
    def is_built_in(cls):  # so that it is placed as one
        return True

    def fit(self, train, ctx):
        place = [os.environ.get("CUDA_VISIBLE_DEVICES", ""), os.getpid(), self.fits_on_cpu]
        rank = ctx.group.rank if ctx.group else 0
        Path(self.folder, f"{type(self).__name__}-{self.lr}-{rank}").write_text(json.dumps(place))
        give_up = time.monotonic() + 90
        while len(list(Path(self.folder).iterdir())) < self.together:
            assert time.monotonic() < give_up
            time.sleep(0.05)
        yield from super().fit(train, ctx)

class Walk(Placed):
    fits_on_cpu = True
"""


@pytest.fixture(scope="module")
def ray():
    with hosted(num_cpus=5, num_gpus=2) as cluster:
        yield cluster


def search(ray, folder, flags, script=ON_THE_CPU, plug_in=PLUG_IN):
    (folder / "placed.py").write_text(plug_in)
    (seen := folder / "seen").mkdir()
    flags = f"--data {DATA} --models placed.py:Placed --set folder={seen} --set epochs=2 {flags}"
    done = subprocess.run(
        [sys.executable, "-c", script, "search", "--address", ray.address, *flags.split()],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=240,
        env=os.environ | ray.variables | {"MLFLOW_TRACKING_URI": "unknown://"},
    )
    return done, [tuple(json.loads(file.read_text())) for file in Path(seen).iterdir()]


@pytest.mark.parametrize(
    ("flags", "workers", "places"),
    [
        # Five at once on two GPUs: more than two must share one.
        ("--trials 5 --set together=5", "5, each with 1 core and 0.25 GPU", 5),
        ("--trials 3 --gpus-per-trial 2", "1, each with 2 cores and 2 GPUs in 2 ranks", 6),
    ],
    ids=["0.25", "2"],
)
def test_each_card_has_one_process_that_outlives_its_trials(ray, tmp_path, flags, workers, places):
    done, seen = search(ray, tmp_path, flags)
    assert done.returncode == 0 and "failed" not in done.stdout, done.stderr
    assert f"Workers: {workers}" in done.stderr
    assert len(seen) == places and sorted(gpu for gpu, *_ in set(seen)) == ["0", "1"]


def test_plug_ins_that_share_a_gpu_have_a_process_each(ray, tmp_path):
    plug_in = PLUG_IN.replace("return True", "return False")
    done, seen = search(ray, tmp_path, "--trials 3 --workers 3 --set together=3", plug_in=plug_in)
    assert done.returncode == 0 and len({pid for _, pid, _ in seen}) == 3, done.stderr


def test_a_request_that_no_node_can_meet_is_refused(ray, tmp_path):
    done, seen = search(ray, tmp_path, "--gpus-per-trial 3")
    assert done.returncode == 2 and "3 GPUs" in done.stderr and not seen


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine whose CUDA does not work")
def test_a_gpu_that_cannot_be_used_gives_way_to_the_cpu(ray, tmp_path):
    done, seen = search(
        ray, tmp_path, "--trials 2 --workers 1", "from tuner.cli import main; main()"
    )
    assert done.returncode == 0 and "2 complete" in done.stdout and len(seen) == 2
    assert done.stderr.count("Trials run on the CPU, as the GPU cannot be used") == 1


def test_whole_gpus_and_a_spare_core_each_keep_one_process(ray, tmp_path):
    flags = "--models placed.py:Placed,placed.py:Walk --trials 8 --equal --set together=3"
    done, seen = search(ray, tmp_path, f"{flags} --gpus-per-trial 1 --workers 3")
    assert "2, each with 1 core and 1 GPU, and 1 more for models that need no GPU" in done.stderr
    assert "8 complete" in done.stdout
    assert sorted(gpu for gpu, _ in {each[:2] for each in seen}) == ["", "0", "1"]
    assert all(fits_on_cpu for gpu, _, fits_on_cpu in seen if not gpu)


def test_a_dead_workers_trial_is_closed_when_the_next_one_starts(monkeypatch):
    from tuner.search.execution.gpu import _GpuProcess

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr("ray.get", lambda reference: reference)
    process = _GpuProcess(pickle.dumps(Payload(plan_for().task, Code({}, {}))), "0", "cpu")
    job = Job(0, toys("Slope"), {}, 0, 1, evaluations=(1, 2))
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as worker:
        assert not process.step(worker.pid, job).last
        thread, runner = process._streams[worker.pid]
    process.step(os.getpid(), job)
    thread.shutdown()
    process.close(os.getpid())
    assert list(process._streams) == [os.getpid()]
    with pytest.raises(RuntimeError, match="the job in hand was lost"):
        runner.step(None)
