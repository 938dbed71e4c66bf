"""irspack's own tuning of iALS for nDCG@20, noting each evaluation on validation.

Arguments: the data's folder, the seed, the seconds, and the file for the points.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from irspack import Evaluator, IALSRecommender
from scipy.sparse import csr_matrix, load_npz


def main(data: Path, seed: int, seconds: float, out: Path) -> None:
    signal.signal(signal.SIGALRM, lambda *_: sys.exit())  # its timeout lets a trial finish
    signal.setitimer(signal.ITIMER_REAL, seconds)
    threads = len(os.sched_getaffinity(0))
    train, val = (csr_matrix(load_npz(data / f"{x}.npz"), dtype=float) for x in ("train", "val"))
    train.data[:], val.data[:] = 1, 1
    train.resize(val.shape)  # items that train lacks count in the ideal DCG, as they do in tuner

    class Noting(Evaluator):
        def get_score(self, model: Any) -> dict[str, float]:
            scores = super().get_score(model)
            with out.open("a") as file:
                print(json.dumps({"time": time.time(), "val": [scores["ndcg"], 0]}), file=file)
            return scores

    evaluator = Noting(val, cutoff=20, target_metric="ndcg", n_threads=threads)
    IALSRecommender.tune(
        train, evaluator, n_trials=100_000, tuning_random_seed=seed, n_threads=threads
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), Path(sys.argv[4]))
