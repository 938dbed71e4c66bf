"""What to try next: first a model, then its hyperparameters from a sampler of its own.

Optuna's GP and genetic samplers learn only the parameters that every trial shares, which over
several models is none. One in-memory study for each model gives them a flat space. It also lets a
repeated suggestion be thrown away without a trace in the journal.
"""

from __future__ import annotations

import random
import time
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mean
from typing import Literal, NamedTuple

import numpy as np
import optuna
from optuna.samplers import (
    BaseGASampler,
    BaseSampler,
    TPESampler,
)
from optuna.trial import TrialState

from tuner.errors import InputError
from tuner.results.distributions import distributions
from tuner.results.goal import Directions
from tuner.results.point import Params
from tuner.results.space import Space, between, is_whole
from tuner.settings import SAMPLERS
from tuner_metrics import pareto
from tuner_models.base import Choice, Model, Range

REPEATS = 2  # suggestions that may turn out to be known, before one is drawn at random
OVERSIZED = 30  # draws too large for memory, after which the next is taken as it is
GUARANTEED = 0.5
WIDE = 100
FAILURES = 4  # after which a model that has never worked is given up

# TPE's time to ask grows with its trials. Beyond WINDOW it keeps the best and the latest ones.
WINDOW, BEST, LATEST = 300, 40, 160

# Models share trials equally, or are drawn by chance, or share seconds by their weights.
Turns = Literal["trials", "chance", "seconds"]


class Observation(NamedTuple):
    """What Optuna is told of a trial."""

    values: list[float]
    shortfalls: dict[str, float]


@dataclass(frozen=True, eq=False)
class Proposal:
    space: Space
    params: Params
    asked: float
    draw: optuna.Trial | None = None  # a blend is not drawn

    @cached_property
    def model(self) -> Model | None:
        """None for a combination that the model refuses. Its trial fails with the reason."""
        try:
            return self.space.build(self.params)
        except InputError:
            return None

    @property
    def settings(self) -> Params:
        """Every hyperparameter, defaults included."""
        return self.model.model_dump(mode="json") if self.model else self.space.fixed | self.params


def tell(study: optuna.Study, trial: optuna.Trial, observed: Observation) -> None:
    for name, shortfall in observed.shortfalls.items():
        if name not in trial.constraints:  # a crash may have left it half recorded
            trial.set_constraint(name, shortfall)
    study.tell(trial, observed.values)


class _Pool:
    """One sampler on one flat space."""

    def __init__(
        self, searched: Mapping[str, Range | Choice], sampler: BaseSampler, directions: Directions
    ) -> None:
        # TPE is twice as slow on whole numbers, so wide ranges of them are drawn as reals.
        self._rounded = {
            key: Range(float(domain.low), float(domain.high), domain.log)
            for key, domain in searched.items()
            if isinstance(domain, Range) and is_whole(domain) and domain.high - domain.low > WIDE
        }
        self.distributions = distributions({**searched, **self._rounded})
        self._directions = directions
        self.study = optuna.create_study(sampler=sampler, directions=directions)

    def ask(self, params: Params | None = None) -> optuna.Trial:
        if isinstance(self.study.sampler, TPESampler):
            self._forget()
        if params:
            self.study.enqueue_trial(params)
        return self.study.ask(self.distributions)

    def params(self, draw: optuna.Trial) -> Params:
        return {key: round(x) if key in self._rounded else x for key, x in draw.params.items()}

    def recall(self, params: Params) -> optuna.Trial:
        """A draw from before a resume. A genetic sampler breeds only from those it has marked."""
        draw = self.ask(params)
        if isinstance(sampler := self.study.sampler, BaseGASampler):
            sampler.get_trial_generation(self.study, self.study.get_trials(deepcopy=False)[-1])
        return draw

    def tell(self, draw: optuna.Trial | None, observed: Observation | None) -> None:
        assert draw
        if draw.study is not self.study:  # it was drawn before `_forget`
            self.study.enqueue_trial(draw.params)
            draw = self.study.ask(self.distributions)
        if observed:
            return tell(self.study, draw, observed)
        # TPE ignores FAIL and would return to the same place; this ranks it below all others.
        draw.set_constraint("failed", 1e9)
        self.study.tell(draw, state=TrialState.PRUNED)
        return None

    def _forget(self) -> None:
        if len(self.study.get_trials(deepcopy=False)) <= WINDOW:
            return
        ended = self.study.get_trials(False, (TrialState.COMPLETE, TrialState.PRUNED))
        older = [trial for trial in ended[:-LATEST] if trial.values]
        maximise = [direction == "maximize" for direction in self._directions]
        depths = pareto.rank([trial.values for trial in older], maximise)
        violations = [sum(max(0, each) for each in trial.constraints.values()) for trial in older]
        # Among equals the later ones stay, so that the best do not freeze.
        best = np.lexsort((-np.arange(len(older)), depths, np.array(violations)))[:BEST]
        self.study = optuna.create_study(sampler=self.study.sampler, directions=self._directions)
        self.study.add_trials([*(older[index] for index in sorted(best)), *ended[-LATEST:]])


class _Arm:
    """One model's share of the search."""

    def __init__(
        self,
        space: Space,
        pool: _Pool,
        seed: int,
        fits: Callable[[Model], bool],
        portfolio: Sequence[Params],
    ) -> None:
        self.space, self.pool, self.random, self._fits = space, pool, random.Random(seed), fits
        self._first = [*(x for x in portfolio if fits(space.build(x))), space.defaults()]
        self.tried: set[tuple[object, ...]] = set()
        self.worked = self.failed = 0
        self.seconds = 0.0

    @property
    def given_up(self) -> bool:
        return self.failed >= FAILURES and not self.worked

    @property
    def open(self) -> bool:
        return len(self.tried) < self.space.size and not self.given_up

    def propose(self, earlier: Params | None = None) -> Proposal:
        if earlier is not None:
            proposal = self._of(self.pool.recall(earlier))
        elif untried := [each for each in self._first if self._key(each) not in self.tried]:
            proposal = self._of(self.pool.ask(untried[0]))
        else:
            proposal = self._that_fits()
        self.tried.add(self._key(proposal.params))
        return proposal

    def _of(self, draw: optuna.Trial) -> Proposal:
        return Proposal(self.space, self.pool.params(draw), time.time(), draw)

    def _that_fits(self) -> Proposal:
        for _ in range(OVERSIZED):
            proposal = self._of(self._draw())
            if proposal.model is None or self._fits(proposal.model):
                return proposal
            self.pool.tell(proposal.draw, None)
        return self._of(self._draw())

    def _draw(self) -> optuna.Trial:
        for _ in range(REPEATS):
            draw = self.pool.ask()
            if self._key(params := self.pool.params(draw)) not in self.tried:
                return draw
            self.pool.study.tell(draw, state=TrialState.FAIL)
        while self._key(params) in self.tried:
            params = {
                name: self.random.choice(domain)
                if isinstance(domain, Choice)
                else between(domain, self.random.random())
                for name, domain in self.space.searched.items()
            }
        return self.pool.ask(params)

    def _key(self, params: Params) -> tuple[object, ...]:
        return tuple(params[name] for name in self.space.searched)


class Proposer:
    """Each model's portfolio and defaults, then its sampler's choices, none of them twice."""

    def __init__(
        self,
        spaces: Sequence[Space],
        directions: Directions,
        sampler: str,
        seed: int,
        turns: Turns,
        fits: Callable[[Model], bool] = lambda model: True,
        portfolio: Callable[[Space], Sequence[Params]] = lambda space: (),
    ) -> None:
        self._turns, self._seeds = turns, random.Random(seed)
        self._arms: dict[str, _Arm] = {}
        for space in spaces:
            kind, options = SAMPLERS[sampler]
            drawing = getattr(optuna.samplers, kind)(seed=self._seed(), **options)
            pool = _Pool(space.searched, drawing, directions)
            self._arms[space.name] = _Arm(space, pool, self._seed(), fits, portfolio(space))
        self._running: list[Proposal] = []
        self.guarantee: Turns | None = None  # of which each model gets GUARANTEED of an equal share

    @property
    def given_up(self) -> list[str]:
        return [name for name, arm in self._arms.items() if arm.given_up]

    @property
    def exhausted(self) -> bool:
        return not any(arm.open for arm in self._arms.values())

    def recall(self, model: str, params: Params) -> Proposal:
        """Propose a trial from before a resume, so that it is learnt from and never drawn again."""
        self._running.append(self._arms[model].propose(params))
        return self._running[-1]

    @property
    def open_on_cpu(self) -> bool:
        return any(arm.open and arm.space.model.fits_on_cpu for arm in self._arms.values())

    def has_ended_one(self, model: str) -> bool:
        return bool(self._arms[model].worked or self._arms[model].failed)

    def propose(
        self,
        weights: Mapping[str, float],
        entry: Mapping[str, float],
        cpu_only: bool = False,
        urgent: Container[str] = (),
    ) -> Proposal:
        """An untried model waits until the others have had its `entry` seconds, by weight, unless
        it is `urgent`. Until it has a result, each further trial of it waits as long again."""
        arms = [arm for arm in self._arms.values() if arm.open]
        arms = [arm for arm in arms if arm.space.model.fits_on_cpu or not cpu_only]

        def turn(arm: _Arm) -> float:
            name = arm.space.name
            if not arm.tried:
                return -1.0 if name in urgent else entry.get(name, -1.0)
            least = entry.get(name, 0.0) * (1 if self.has_ended_one(name) else 1 + len(arm.tried))
            return max(least, self._worker_seconds(arm)) / weights.get(name, 1.0)

        arm = min(arms, key=turn if self._turns == "seconds" else lambda arm: len(arm.tried))
        if arm.tried and self._turns == "chance":
            arm = self._seeds.choice(arms)
        if self.guarantee and all(each.tried for each in arms):
            by_trials = self.guarantee == "trials"
            spent = {x: len(x.tried) if by_trials else self._worker_seconds(x) for x in arms}
            if min(spent.values()) < GUARANTEED * mean(spent.values()):
                arm = min(arms, key=spent.__getitem__)
        self._running.append(arm.propose())
        return self._running[-1]

    def observe(self, proposal: Proposal, observed: Observation | None, seconds: float) -> None:
        """Learn how a proposal went; `observed` is None if it failed."""
        self._running.remove(proposal)
        arm = self._arms[proposal.space.name]
        arm.pool.tell(proposal.draw, observed)
        arm.seconds += seconds
        arm.worked += observed is not None
        arm.failed += observed is None

    def _worker_seconds(self, arm: _Arm) -> float:
        """Spent so far, with a running trial counted as at least the model's usual length."""
        usual = arm.seconds / max(1, arm.worked + arm.failed)
        running = [each.asked for each in self._running if each.space is arm.space]
        return arm.seconds + sum(max(usual, time.time() - asked) for asked in running)

    def _seed(self) -> int:
        return self._seeds.getrandbits(32)
