"""`tuner search`, noting each point as it reaches the front, with one mechanism off if asked.

Arguments: the file for the points, the mechanism or "", and the search's flags as JSON.
"""

import json
import sys
import time
from pathlib import Path
from unittest import mock

from tuner.results.result import Result
from tuner.search.plan import prepare
from tuner.search.run import run
from tuner.settings import SearchSettings, resolve


def main(out: Path, without: str, flags: dict[str, object]) -> None:
    plan, seen = prepare(resolve(SearchSettings, flags, {})), set()

    def note(result: Result) -> None:
        with out.open("a") as file:
            for trial, point in result.front:
                if (key := (trial.number, point.epoch, str(point.reranking))) not in seen:
                    seen.add(key)
                    values = {
                        part: [getattr(point, part)[name] for name in result.goal.objectives]
                        for part in ("val", "test")
                    }
                    print(json.dumps({"time": time.time(), **values}), file=file)

    if without == "costs":  # models take turns, whatever they cost or promise
        mock.patch("tuner.search.strategy.policy._turns", return_value="trials").start()
    print(len(run(plan, on_change=note).result.trials), "trials")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3]))
