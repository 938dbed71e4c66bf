"""Placement on declared GPUs that do not exist, with the cards' processes computing on the CPU."""

import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from tests.search.toys import popular
from tuner_models.base import Model, Range

WITH_TWO_FAKE_GPUS = """
from tuner.search import cluster
cluster.import_ray(embedded=True)
import ray
from tuner import machine
from tuner.cli import main
from tuner.search import card
init, card.DEVICE = ray.init, "cpu"
ray.init = lambda *args, **kwargs: init(*args, **kwargs | {"num_cpus": 4, "num_gpus": 2})
machine.may_have_gpu = lambda: True
main()
"""


class Placed(Model):
    x: Annotated[float, Range(0.0, 1.0)] = 0.5
    folder: str = ""

    def fit(self, train, ctx):
        place = [os.environ["CUDA_VISIBLE_DEVICES"], os.getpid()]
        Path(self.folder, f"{self.x}.json").write_text(json.dumps(place))
        give_up = time.monotonic() + 90
        while len(list(Path(self.folder).iterdir())) < 4:  # so four trials must run at once
            assert time.monotonic() < give_up
            time.sleep(0.05)
        yield popular(train, ctx)


def test_trials_on_one_card_share_one_process(tmp_path):
    (seen := tmp_path / "seen").mkdir()
    flags = f"--data demo:3000 --trials 8 --gpus-per-trial 0.5 --set Placed.folder={seen}".split()
    done = subprocess.run(
        [
            sys.executable,
            "-c",
            WITH_TWO_FAKE_GPUS,
            "search",
            "--models",
            f"{__file__}:Placed",
            *flags,
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=240,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
    )
    assert done.returncode == 0, done.stderr
    assert "failed" not in done.stdout
    processes = defaultdict(set)
    for gpu, process in (json.loads(file.read_text()) for file in seen.iterdir()):
        processes[gpu].add(process)
    assert len(list(seen.iterdir())) == 8
    assert {gpu: len(found) for gpu, found in processes.items()} == {"0": 1, "1": 1}
