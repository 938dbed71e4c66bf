import subprocess
import sys
from pathlib import Path

from benchmarks.cells import CELLS
from benchmarks.tuning import SETS, every_trial, recorded, volume
from tuner_models import BY_NAME_ONLY, MODELS


def test_every_model_has_a_cell():
    # `trending` differs from `popularity` by one weighted count, and benchmarks.drift runs it.
    # benchmarks.strongest has `chebycf` and `ials`, and `pyg` is the plain PyG loop itself.
    elsewhere = {"trending", "chebycf", "ials", "pyg"}
    assert {cell.model for cell in CELLS} >= MODELS.keys() - elsewhere


def test_a_part_runs_alone():
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", "closed+popularity", "--quick", "--alone"],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
        check=True,
    )
    _, work, data, _, seconds, *_, ndcg, _ = done.stdout.splitlines()[-1].split("|")
    assert (work.strip(), data.strip()) == ("popularity fit and evaluate", "quick")
    assert float(seconds) > 0 and 0 < float(ndcg) < 1


def test_the_recorded_trials_support_the_models_that_the_default_search_leaves_out():
    def best_share(model):
        return max(volume(recorded(x)[model]) / volume(every_trial(x)) for x in SETS)

    weak = {model for model in recorded("Men") if best_share(model) < 0.95}
    assert weak == {*BY_NAME_ONLY, "popularity"}
