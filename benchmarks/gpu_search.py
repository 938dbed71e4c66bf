"""Whole commands on a real GPU, with Ray, Optuna and MLflow: `python -m benchmarks.gpu_search`."""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from statistics import mean
from typing import Any

import psutil

from tuner.errors import InputError
from tuner.results.stored import open_run

ROOT = Path(__file__).parents[1]
Rows = Iterator[tuple[str, str]]


def start(*words: object, cores: list[int] | None = None) -> psutil.Popen:
    pinned = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
    command = [*pinned, sys.executable, "-m", "tuner", *map(str, words), "--json"]
    return psutil.Popen(command, stdout=subprocess.PIPE)


def answer(process: psutil.Popen) -> dict[str, Any]:
    output = process.communicate()[0]
    if process.returncode not in (0, 130):
        raise RuntimeError(f"{process.args} ended with status {process.returncode}")
    return json.loads(output)


def tally(found: dict[str, Any]) -> str:
    trials = ", ".join(f"{count} {status}" for status, count in found["trials"].items() if count)
    return f"{trials}; hypervolume {found['hypervolume']:.4f}"


@contextmanager
def utilisation() -> Iterator[list[int]]:
    """On leaving, for each second, the percentage of it in which a kernel ran on the first GPU."""
    query = ["--id=0", "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop=1"]
    samples: list[int] = []
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(["nvidia-smi", *query], stdout=log) as smi,
    ):
        try:
            yield samples
        finally:
            smi.send_signal(signal.SIGINT)
        smi.wait()
        log.seek(0)
        samples += [int(word) for word in log.read().split() if word.isdigit()]


def tests(data: Path, out: Path) -> Rows:
    command = [sys.executable, "-m", "pytest", "-q", "-n=4", "-k", "cuda or devices"]
    folders = ["tests/models", "tests/closed_forms", "tests/vnn", "tests/metrics"]
    printed = subprocess.run(
        [*command, *folders], cwd=ROOT, stdout=subprocess.PIPE, text=True
    ).stdout
    print(printed, file=sys.stderr)
    yield "The CUDA tests", printed.splitlines()[-1]


def shares(data: Path, out: Path) -> Rows:
    for share, trials in (0.25, 15), (1, 4):
        flags = ["--gpus-per-trial", share, "--trials", trials, "--set=epochs=5"]
        found = answer(
            start("search", "--data", data / "amazon-men", *flags, "--out", out / f"{share}")
        )
        yield f"A search with --gpus-per-trial {share}", tally(found)


def faults(data: Path, out: Path) -> Rows:
    flags = ["--models=lightgcn", "--set=epochs=60", "--set=batch=256", "--no-halving"]
    driver = start("search", "--data", data / "amazon-men", *flags, "--trials=32", "--out", out)
    for title in "ray::_Inner", "ray::_GpuProcess":
        _await_trials(driver, out, 3)
        next(each for each in driver.children(True) if _title(each).startswith(title)).kill()
    _await_trials(driver, out, 3)
    driver.send_signal(signal.SIGINT)
    yield "A worker killed, then the GPU's process, then Ctrl-C", tally(answer(driver))
    yield "That run, resumed to its 32 trials", tally(answer(start("resume", out)))


def _await_trials(driver: psutil.Popen, out: Path, more: int) -> None:
    def finished() -> int:
        with suppress(InputError):  # until the run folder is made
            return len(open_run(out).result.history)
        return 0

    wanted = finished() + more
    while finished() < wanted:
        if driver.poll() is not None:
            raise RuntimeError("the search ended before its faults were all in")
        time.sleep(0.2)


def _title(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return "".join(process.cmdline())
    return ""


def memory(data: Path, out: Path) -> Rows:
    fixed = "dim=32 lr=0.01 batch=2048 l2=0.01 draw=users epochs=2"
    flags = [f"--models={ROOT}/benchmarks/workers/gpu_memory.py:Holder", "--sampler=grid"]
    flags += [f"--set={each}" for each in fixed.split()]
    found = answer(start("search", "--data=demo:3000", *flags, "--out", out))
    yield "Three trials that need 40% of the GPU's memory, and one that needs 150%", tally(found)


def gowalla(data: Path, out: Path) -> Rows:
    with utilisation() as busy:
        found = answer(
            start("search", "--data", data / "gowalla", "--time=3m", "--out", out / "run")
        )
    yield "A default search on Gowalla for 3 minutes", f"{tally(found)}; GPU {mean(busy):.0f}% busy"
    exports = {
        device: start(
            "export",
            out / "run",
            "--require=aplt>=0.3",
            "--out",
            out / device,
            f"--device={device}",
        )
        for device in ("cuda", "cpu")
    }
    for device, process in exports.items():
        about = answer(process)
        again = about["retrained_val"]
        gap = max(abs(again[name] / about["val"][name] - 1) for name in about["objectives"])
        title = (
            f"Its export ({about['model']}), fitted with --device {device} and scored on the CPU"
        )
        yield title, f"reproduced: {about['reproduced']}; objectives within {gap:.1e} of the record"


def two_cores(data: Path, out: Path) -> Rows:
    flags = ["--data", data / "gowalla", "--time=10m", "--gpus-per-trial=0", "--out", out]
    found = answer(start("search", *flags, cores=psutil.Process().cpu_affinity()[-2:]))
    yield "A default search on Gowalla for 10 minutes, on two cores and no GPU", tally(found)


def grid(data: Path, out: Path) -> Rows:
    path, epochs, began = data / "amazon-men", 100, time.time()
    flags = ["--models=lightgcn", f"--set=epochs={epochs}", "--evaluations=1", "--protocol=audit"]
    found = answer(
        start("audit", "--data", path, *flags, "--trials=48", "--sampler=grid", "--out", out)
    )
    whole, trials = time.time() - began, open_run(out).result.trials
    span = max(each.started + each.seconds for each in trials) - min(
        each.started for each in trials
    )

    from benchmarks import gpu

    plain = gpu.plain_grid_seconds(path, epochs)
    direct = gpu.pool_seconds(4, gpu.grid_of(epochs, gpu.RATES), path)
    yield f"The audit's 48 LightGCNs on Men, {epochs} epochs each", tally(found)
    for title, seconds in ("first trial to last", span), ("whole command", whole):
        ratios = (
            f"{plain / seconds:.1f}× the plain loop; {direct / seconds:.0%} as fast as without Ray"
        )
        yield f"Through Ray, {title}", f"{seconds:.1f} s; {ratios}"
    yield "The plain loop; without Ray, on warm threads", f"{plain:.0f} s; {direct:.1f} s"


PARTS = {each.__name__: each for each in (tests, shares, faults, memory, gowalla, two_cores, grid)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds amazon-men/ and gowalla/")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--keep", type=Path, help="a new folder for the runs")
    options = parser.parse_args()
    print("| Case | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        data = options.data.resolve()
        with chdir(folder):  # for mlflow.db
            for name in options.only:
                for case, result in PARTS[name](data, folder / name):
                    print(f"| {case} | {result} |", flush=True)


if __name__ == "__main__":
    main()
