"""Seconds of training until a model reaches a validation nDCG, at each batch size.

python -m benchmarks.batches --data gowalla/ --model lightgcn --ndcg 0.09 2048 32768
"""

import argparse
from contextlib import closing
from dataclasses import replace

from benchmarks.workers.job import sampled
from tuner.data import DataOptions, load
from tuner.evaluation.sweep import Evaluation
from tuner.evaluation.task import Task
from tuner.evaluation.trial import training
from tuner_models import model_class
from tuner_models.base import Context
from tuner_models.rerank.bonus import Bonus
from tuner_models.scorers import Products


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batches", nargs="+", type=int)
    parser.add_argument("--data", required=True)
    parser.add_argument("--model", required=True, help="its other settings are the defaults")
    parser.add_argument("--lr", type=float, help="in place of the model's own")
    parser.add_argument("--ndcg", type=float, default=1.0, help="stop on reaching it")
    parser.add_argument("--seconds", type=float, default=60.0, help="else stop after this long")
    options = parser.parse_args()
    split = load(DataOptions(data=options.data)).split
    users = sampled(len(split.users))
    some = {part: getattr(split, part)[users] for part in ("train", "val", "test")}
    whole, sample = Task(split), Task(replace(split, **some), tail=0 * Task(split).tail)
    for batch in options.batches:
        model = model_class(options.model)(
            batch=batch, epochs=10_000, **{"lr": options.lr} if options.lr else {}
        )
        next(model.fit(split.train[:500], Context()))  # loads the kernels
        print(f"{options.model}, batch {batch}:", end="")
        with closing(training(model, whole, Context())) as epochs:
            for epoch, scorer, seconds in epochs:
                left, right = scorer.factors
                curve = Evaluation(
                    Products([left[users], right]), sample, Context(), epoch, seconds
                )
                ndcg = curve.at([Bonus()])[0].val["ndcg"]
                print(f" {seconds:.1f} s {ndcg:.4f},", end="", flush=True)
                if ndcg >= options.ndcg or seconds >= options.seconds:
                    break
        print(" reached" if ndcg >= options.ndcg else " not reached")


if __name__ == "__main__":
    main()
