"""LensKit's BPR, through its own trainer."""

from typing import Any

import pandas
from lenskit.data import from_interactions_df
from lenskit.flexmf import FlexMFImplicitScorer
from lenskit.training import TrainingOptions

from benchmarks.workers.job import Job, median_seconds, serve


def run(job: Job) -> dict[str, Any]:
    data = from_interactions_df(
        pandas.DataFrame(job.pairs("train"), columns=["user_id", "item_id"])
    )

    def epoch_seconds(regulariser: str) -> float:
        scorer = FlexMFImplicitScorer(
            preset="bpr",
            embedding_size=job.settings["dim"],
            batch_size=job.settings["batch"],
            learning_rate=job.settings["lr"],
            regularization=job.settings["l2"],
            reg_method=regulariser,
        )
        trainer = scorer.create_trainer(data, TrainingOptions(device="cpu", rng=0))
        return median_seconds(trainer.train_epoch, job.rounds)

    # Dense Adam is our mathematics. "L2" selects SparseAdam, which skips rows outside the batch.
    dense, sparse = epoch_seconds("AdamW"), epoch_seconds("L2")
    return {"seconds": dense, "note": f"LensKit's BPR-MF epoch with SparseAdam: {sparse:.3g} s."}


if __name__ == "__main__":
    serve(run)
