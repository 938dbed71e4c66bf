"""The search's choices, replayed on recorded trials: `python -m benchmarks.tuning PART --data DIR`.

models     what each model adds to the front
portfolio  settings to start from, and their worth on a data set that did not choose them
samplers   the real trials that each sampler needs to match random sampling
time       the default search against a simulated clock, with one mechanism off

A proposal gets the values and the seconds of the nearest trial that `benchmarks.recording` ran.
Those are too few to judge a sampler, which would have to find the good settings between them.
"""

import argparse
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import moocore
import numpy as np
import optuna

from benchmarks.recording import SETS, plan_of, read
from tuner import machine
from tuner.results.point import Params, Point, Trial
from tuner.results.result import Result
from tuner.results.space import Space
from tuner.search.execution.runner import run_job
from tuner.search.job import Job
from tuner.search.plan import Plan
from tuner.search.strategy import policy
from tuner.search.strategy.sampling import Proposal
from tuner_models.base import Choice

Recorded = dict[str, Any]
Steps = Iterator[tuple[float, Sequence[Point]]]  # the seconds so far, and the further points
TRIALS, SEEDS, CLOCK = 50, 3, (3, 10, 30, 90)
QUICK = [("ml-100k", "ease"), *((name, "rp3beta") for name in ("ml-100k", "Men", "Book"))]
SAMPLERS = {"random": "random", "tpe": "tpe", "tpe, told a point": "tpe", "gp": "gp"}
recorded = cache(read)
optuna.logging.set_verbosity(optuna.logging.ERROR)


def volume(trials: Iterable[Recorded]) -> float:
    points = [point for each in trials for *_, found in each["steps"] for point in found]
    return moocore.hypervolume(points, [0, 0], maximise=True) if points else 0.0


def every_trial(name: str, but: str = "") -> list[Recorded]:
    return [each for model, own in recorded(name).items() if model != but for each in own]


def position(space: Space, params: Params) -> list[float]:
    """In the unit cube, with a corner for each choice."""
    found = []
    for key, domain in space.searched.items():
        if isinstance(domain, Choice):
            found += [0.5 * (params[key] == each) for each in domain]
        else:
            scale = math.log if domain.log else float
            found.append(scale(params[key]) / (scale(domain.high) - scale(domain.low)))
    return found


def nearest(name: str, job: Job, proposal: Proposal) -> Steps:
    space, table = proposal.space, recorded(name)[proposal.space.name]
    apart = np.subtract([position(space, x["params"]) for x in table], position(space, job.params))
    for epoch, seconds, values in table[np.square(apart).sum(1).argmin()]["steps"]:
        yield seconds, [Point(epoch, {"ndcg": a, "aplt": b}, {}) for a, b in values]


def search(plan: Plan, run: Callable[[Job, Proposal], Steps]) -> list[tuple[float, float]]:
    """On one worker. After each trial, the seconds so far and the hypervolume."""
    choices, result, curve = policy.Policy(plan, 0), Result(plan.goal), [(0.0, 0.0)]
    trials, seconds = plan.budget.trials or math.inf, plan.budget.seconds or math.inf
    while len(curve) <= trials and curve[-1][0] < seconds and not choices.proposer.exhausted:
        proposal, number, points = choices.propose(), len(curve), []
        model = proposal.space.name
        job = Job(number, model, proposal.settings, 0, 1, strengths=plan.settings.strengths)
        for step in run(choices.brief(job, proposal, result), proposal):
            spent, points = step[0], [*points, *step[1]]
            if not choices.goes_on(number, points, result):
                break
        trial = Trial(number, model, proposal.settings, "complete", 0, spent, tuple(points))
        choices.observe(trial, proposal, result)
        result = result.with_stopped([trial])
        curve.append((curve[-1][0] + spent, result.hypervolume("val", (0, 0))))
    return curve


def varied(plan: Plan, **settings: Any) -> Plan:
    return replace(plan, settings=plan.settings.model_copy(update=settings | {"blend": False}))


def models(data: Path) -> None:
    """Its own hypervolume as a share of all models', and what the front loses without it."""
    print("| Model |", " | ".join(SETS), "| Most lost |")
    for model in recorded("Men"):
        own = {name: recorded(name).get(model, []) for name in SETS}
        shares = [volume(own[name]) / volume(every_trial(name)) for name in SETS]
        lost = max(1 - volume(every_trial(x, model)) / volume(every_trial(x)) for x in SETS)
        print(f"| `{model}` |", " | ".join(f"{x:.0%}" for x in shares), f"| {lost:.1%} |")


def greedy(model: str, names: list[str], count: int) -> list[int]:
    """Each further trial adds most to the mean share of the model's hypervolume."""
    chosen: list[int] = []
    for _ in range(count):
        options = range(len(recorded(names[0])[model]))
        chosen.append(max(options, key=lambda at: share(model, names, [*chosen, at])))
    return chosen


def share(model: str, names: list[str], chosen: list[int]) -> float:
    tables = (recorded(name)[model] for name in names)
    return np.mean([volume(own[at] for at in chosen) / volume(own) for own in tables])


def portfolio(data: Path) -> None:
    print("| Model | Defaults | First of the portfolio | First 3 trials | Portfolio of 3 |")
    chosen = {}
    for model, own in recorded("Men").items():
        if len(own) > 5:
            apart = {x: greedy(model, [y for y in SETS if y != x], 3) for x in SETS}
            held = [np.mean([share(model, [x], apart[x][:n]) for x in SETS]) for n in (1, 3)]
            plain = [share(model, list(SETS), list(range(n))) for n in (1, 3)]
            cells = (f"{x:.1%}" for pair in zip(plain, held, strict=True) for x in pair)
            print(f"| `{model}` |", " | ".join(cells), "|")
            chosen[model] = [own[at]["params"] for at in greedy(model, list(SETS), 3)]
    print(*chosen.items(), sep="\n")


def trials_needed(data: Path, case: tuple[str, str]) -> dict[str, float]:
    """With no portfolio, which would leave the samplers little to find."""
    plan, means = plan_of(data, case[0], models=case[1], trials=TRIALS), {}
    plan.task.weighting = Space.of_weighting(searched=False)

    def real(job: Job, proposal: Proposal) -> Steps:
        return ((x.seconds, x.points) for x in run_job(job, plan.task, "cpu"))

    for arm, sampler in SAMPLERS.items():
        with (
            mock.patch.object(Space, "portfolio", return_value=[]),
            mock.patch.object(policy, "tells_volume", return_value="point" not in arm),
        ):
            plans = (varied(plan, sampler=sampler, seed=seed) for seed in range(SEEDS))
            means[arm] = np.mean([search(each, real) for each in plans], 0)[:, 1]
    goal = means["random"][-1]
    needed = {arm: min(np.flatnonzero(x >= goal), default=math.inf) for arm, x in means.items()}
    cells = (f"{needed[arm]:g} ({x[-1] / goal - 1:+.1%})" for arm, x in means.items())
    print(f"| {case[0]}, `{case[1]}` |", " | ".join(cells), "|", flush=True)
    return needed


def samplers(data: Path) -> None:
    """Trials to match random sampling's last hypervolume, and by how much each ends above it."""
    print("| Case |", " | ".join(SAMPLERS), "|", flush=True)
    with ProcessPoolExecutor(machine.cores()) as pool:
        found = list(pool.map(partial(trials_needed, data), QUICK))
    print("| Median |", " | ".join(f"{np.median([x[arm] for x in found]):g}" for arm in SAMPLERS))


def time(data: Path) -> None:
    print("| Search |", " | ".join(f"{seconds} s" for seconds in CLOCK), "|")
    arms = {
        "default": mock.patch.dict({}),
        "no portfolio": mock.patch.object(Space, "portfolio", return_value=[]),
        "told a point": mock.patch.object(policy, "tells_volume", return_value=False),
        "models take turns": mock.patch.object(policy, "_turns", return_value="trials"),
        "no halving": mock.patch.object(policy.Policy, "goes_on", return_value=True),
    }
    plans = {name: plan_of(data, name, time=CLOCK[-1]) for name in SETS}
    for arm, patch in arms.items():
        shares = []
        with patch:
            for name, plan in plans.items():
                curve = np.array(search(varied(plan), partial(nearest, name)))
                at = curve[:, 0].searchsorted(CLOCK, "right") - 1
                shares.append(curve[at, 1] / volume(every_trial(name)))
        print(f"| {arm} |", " | ".join(f"{x:.1%}" for x in np.mean(shares, 0)), "|", flush=True)


def main() -> None:
    parts = {each.__name__: each for each in (models, portfolio, samplers, time)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, required=True)
    options = parser.parse_args()
    parts[options.part](options.data)


if __name__ == "__main__":
    main()
