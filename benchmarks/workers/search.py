"""`tuner search` of any version, noting each point as it reaches the front.

Arguments: the file for the points, the seconds after which to press Ctrl-C, and the search's flags.
"""

import json
import runpy
import signal
import sys
import time
from pathlib import Path
from typing import Any


def main(out: Path, seconds: float, flags: list[str]) -> None:
    signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
    signal.setitimer(signal.ITIMER_REAL, seconds)
    from tuner.cli.progress import Progress

    update, seen = Progress.update, set()

    def note(progress: Progress, result: Any) -> None:
        with out.open("a") as file:
            for _, point in result.front:
                val, test = ([part["ndcg"], part["aplt"]] for part in (point.val, point.test))
                if tuple(val) not in seen:
                    seen.add(tuple(val))
                    print(json.dumps({"time": time.time(), "val": val, "test": test}), file=file)
        update(progress, result)

    Progress.update, sys.argv = note, ["tuner", "search", *flags]
    runpy.run_module("tuner", run_name="__main__")


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3:])
