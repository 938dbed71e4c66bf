"""All that a search learns from its trials: what to try next, and what to stop early."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tuner.evaluation.weighting import Leader
from tuner.results import front
from tuner.results.goal import Directions
from tuner.results.point import Params, Point, Row, Trial
from tuner.results.result import Result
from tuner.results.space import BLEND, Space
from tuner.search.job import Job
from tuner.search.plan import Plan
from tuner.search.strategy import blending, cost
from tuner.search.strategy.bandit import ModelBandit
from tuner.search.strategy.halving import Halving
from tuner.search.strategy.sampling import Observation, Proposal, Proposer, Turns
from tuner.search.strategy.stopping import has_stalled
from tuner_metrics import parse_metric
from tuner_models import STRONGEST
from tuner_models.base import Model, Shape

FRONT_SENT = 400  # points of the front that travel with a job
# Any model whose least trial takes this share of the time or less gets one: at the latest when the
# time left is that many times what it needs.
AFFORDABLE, LAST_CALL = 0.4, 2.5


class Policy:
    def __init__(self, plan: Plan, begun: int) -> None:
        settings = plan.settings
        self._plan, self._shape = plan, Shape.of(plan.task.split.train)
        seed = settings.seed + (begun << 32)  # or a resumed run would repeat its first draws
        turns = _turns(plan)
        self._tells_volume = tells_volume(plan)
        directions: Directions = ["maximize"] if self._tells_volume else plan.goal.directions
        self.proposer = Proposer(
            plan.spaces, directions, settings.sampler, seed, turns, plan.fits, self._portfolio
        )
        if settings.models and not plan.fair:
            self.proposer.guarantee = "trials" if plan.budget.trials else "seconds"
        self._weighs_models = turns == "seconds" and not plan.fair and len(plan.spaces) > 1
        self._bandit, self._halving = ModelBandit(plan.goal), Halving(self._shape, plan.fair)
        self._own_fronts: dict[str, tuple[Row, ...]] = {}
        self._best: dict[str, Row] = {}  # each model's most accurate, blends aside
        # The front without blends, which a training need not beat to improve one. It stays empty
        # where models are compared, as that needs the best of each.
        self._to_beat = front.matrix(plan.goal, ())
        self._blends = blending.Schedule(plan)
        self._trained: dict[int, Model] = {}  # the running trials that halving may stop
        self._seconds = self._estimated = 0.0
        self._beside_gpus: set[Proposal] = set()  # running trials that say nothing of a GPU's pace
        # With only time to count, costly models wait, unless they were asked for by name.
        waits = plan.budget.seconds and not (plan.budget.trials or settings.models or plan.fair)
        self._entry, self._least = dict[str, float](), dict[str, float]()
        for space in plan.spaces if waits else ():
            first, *_ = *self._portfolio(space), (defaults := space.defaults())
            self._entry[space.name] = cost.of_first_trial(space.build(defaults), self._shape)
            self._least[space.name] = cost.of_least_trial(space.build(first), self._shape)
        self._may_end_early = not (settings.time or settings.trials or plan.fair)
        self._stalled = False

    def _portfolio(self, space: Space) -> list[Params]:
        """Where models are compared, or draws are blind, none gets a head start."""
        blind = self._plan.fair or self._plan.settings.sampler in ("grid", "random")
        return [] if blind else space.portfolio(self._shape)

    def propose(self, cpu_only: bool = False) -> Proposal:
        plan = self._plan
        owed = self._owed()
        if not cpu_only and (blend := self._blends.due(self._best, self._stalled and not owed)):
            return self._of_blend(blend.model_dump())
        weights = self._bandit.weights() if self._weighs_models else {}
        entry = {name: self._pace * seconds for name, seconds in self._entry.items()}
        left = (plan.budget.seconds or math.inf) - plan.spent
        urgent = {
            name
            for name, seconds in owed.items()
            if seconds < left and (name == STRONGEST or self._stalled or left < LAST_CALL * seconds)
        }
        return self.proposer.propose(weights, entry, cpu_only, urgent)

    def has_converged(self, result: Result) -> bool:
        """Whether the front has stopped moving, and neither a model nor a blend is owed a trial."""
        budget = self._plan.budget.seconds
        self._stalled = bool(self._may_end_early and budget and has_stalled(result.history, budget))
        return self._stalled and not (
            self._owed() or self._blends.running or self._blends.due(self._best, ending=True)
        )

    @property
    def _pace(self) -> float:
        """Estimates are for one core, and a GPU is far quicker."""
        return min(1, self._seconds / self._estimated) if self._estimated else 1

    def _owed(self) -> dict[str, float]:
        """The models with no result for which the budget has room, and the seconds they need."""
        room = AFFORDABLE * (self._plan.budget.seconds or 0)
        least = {name: self._pace * seconds for name, seconds in self._least.items()}
        return {x: n for x, n in least.items() if n < room and not self.proposer.has_ended_one(x)}

    def _of_blend(self, params: Params) -> Proposal:
        self._blends.begin(self._best)
        return Proposal(replace(Space.named(BLEND), fixed=params), {}, time.time())

    def propose_again(self, trial: Trial, drawn: Params) -> Proposal:
        """A trial from before a resume."""
        if trial.model == BLEND:
            return self._of_blend(trial.params)
        return self.proposer.recall(trial.model, drawn)

    def propose_for_cpu(self) -> Proposal | None:
        """None where it would be at other models' cost: if trials are counted, or shares equal."""
        budget = self._plan.budget
        if budget.trials or not budget.seconds or self._plan.fair or not self.proposer.open_on_cpu:
            return None
        self._beside_gpus.add(proposal := self.propose(cpu_only=True))
        return proposal

    def brief(self, job: Job, proposal: Proposal, result: Result) -> Job:
        """The job with the front that it has to beat, and the epochs at which it will be judged."""
        rows = self._current_front(proposal.space.name, result)
        step = len(rows) // FRONT_SENT + 1
        current_front = front.matrix(
            result.goal, (row.point for row in rows[job.number % step :: step])
        )
        job = replace(job, goal=result.goal, current_front=current_front)
        points = {name: row.point for name, row in self._best.items()}
        if best := max(points.values(), key=result.goal.accuracy_of, default=None):
            own = points.get(proposal.space.name)
            accuracy = result.goal.accuracy_of((own or best) if self._plan.fair else best)
            reached = result.goal.accuracy_of(own) if own else None
            job = replace(job, leader=Leader(accuracy, (own or best).weighting, reached))
            job = replace(job, rival=best if proposal.space.name == BLEND else None)
        epochs = self._admit(job.number, proposal)
        return replace(job, evaluations=epochs) if epochs else job

    def goes_on(self, number: int, points: Sequence[Point], result: Result) -> bool:
        """Whether a trial with these points so far should keep training."""
        model = self._trained.get(number)
        return not model or self._halving.goes_on(result.goal, number, model, points, self._to_beat)

    def recall(self, trial: Trial, proposal: Proposal, result: Result) -> None:
        """Put a trial of an earlier run of the command back on the rungs that it reached."""
        if self._admit(trial.number, proposal):
            epochs = np.array([point.epoch for point in trial.points])
            for end in np.searchsorted(epochs, np.unique(epochs), "right"):
                self.goes_on(trial.number, trial.points[:end], result)

    def observe(self, trial: Trial, proposal: Proposal, before: Result) -> Observation | None:
        """Learn from a finished trial. Returns its one point for the journal's study."""
        if trial.estimates:  # they steer the search as points do, and reach no front
            points = tuple(Point(0, values, {}) for values in trial.estimates)
            trial = replace(trial, points=points)
        observed = self._learn(trial, proposal, before)
        return None if trial.estimates else observed

    def _learn(self, trial: Trial, proposal: Proposal, before: Result) -> Observation | None:
        goal, observed = before.goal, None
        if trial.points:
            current_front = self._current_front(trial.model, before)
            goal = goal.seeing(trial.points)
            point = front.point_to_observe(goal, current_front, trial.points)
            observed = Observation(
                front.matrix(goal, [point])[0].tolist(),
                {str(each): min(goal.shortfall(each, point), 1e9) for each in goal.constraints},
            )
            if self._plan.fair:
                self._own_fronts[trial.model] = front.extended(goal, current_front, trial)
            elif trial.model != BLEND:
                self._to_beat, _ = front.joined(goal, self._to_beat, trial.points)
        if trial.model == BLEND:
            self._blends.running = False
            return observed
        rows = [
            *filter(None, [self._best.get(trial.model)]),
            *(Row(trial, x) for x in trial.points),
        ]
        if rows:
            self._best[trial.model] = max(rows, key=lambda row: goal.accuracy_of(row.point))
        model = proposal.model
        estimated = cost.of_trial(model, trial, self._shape) if model else 0.0
        if not (proposal in self._beside_gpus or trial.estimates):
            self._seconds += trial.seconds
            self._estimated += estimated
        self._beside_gpus.discard(proposal)
        # Without a time budget a serial search must repeat, so the clock has no say.
        charged = trial.seconds if self._plan.budget.seconds else estimated
        told = observed
        if observed and self._tells_volume:
            own = goal.feasible(trial.points)
            corner = goal.reference(front.matrix(goal, own)).tolist()
            told = observed._replace(values=[front.hypervolume(goal, own, "val", corner)])
        self.proposer.observe(proposal, told, charged)
        if self._weighs_models:
            self._bandit.observe(goal, trial, charged)
        self._trained.pop(trial.number, None)
        return observed

    def _current_front(self, model: str, result: Result) -> tuple[Row, ...]:
        return self._own_fronts.get(model, ()) if self._plan.fair else result.undominated

    def _admit(self, number: int, proposal: Proposal) -> tuple[int, ...]:
        settings = self._plan.settings
        if settings.halving and proposal.space.trained and (model := proposal.model):
            self._trained[number] = model
            return self._halving.admit(number, model, settings.evaluations)
        return ()


def tells_volume(plan: Plan) -> bool:
    """Whether samplers learn a trial's own hypervolume, in place of one of its points.

    Where re-ranking spreads each fit along the front, one point says more about its strength than
    about the hyperparameters.
    """
    goal, reranks = plan.goal, any(space.limit != 0 for space in plan.task.rerankers)
    others = [parse_metric(name) for name in goal.objectives if name != goal.accuracy]
    return (
        reranks
        and plan.settings.strengths > 1
        and any(spec.exposure for spec in others)
        and all(spec.task == "ranking" for spec in others)
    )


def _turns(plan: Plan) -> Turns:
    if plan.fair:
        return "seconds" if plan.budget.seconds else "trials"
    by_sampler: dict[str, Turns] = {"grid": "trials", "random": "chance"}
    return by_sampler.get(plan.settings.sampler, "seconds")
