"""The search's ask and tell: hands out jobs, takes in outcomes, and says when to stop."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.errors import InputError, SearchError
from tuner.search import front
from tuner.search.budget import count, duration
from tuner.search.journal import Journal
from tuner.search.plan import Plan
from tuner.search.record import BASELINE, Mark, Result, Row, Trial
from tuner.search.sampling import FAILURES, Directions, Proposal, Proposer, Told, Turns
from tuner.search.space import Params
from tuner.search.worker import Job, Outcome
from tuner_metrics import pareto

GRACE = 3.0  # seconds after the deadline in which running trials may evaluate what they have


class Study:
    """`result` is replaced, and handed to `on_change`, whenever a trial ends."""

    def __init__(self, plan: Plan, journal: Path, on_change: Callable[[Result], None]) -> None:
        self.plan, self.result, self._on_change = plan, Result(plan.goal), on_change
        directions: Directions = ["maximize" if up else "minimize" for up in plan.goal.maximise]
        settings, seconds = plan.settings, plan.budget.seconds
        self._journal = Journal(journal, directions, list(plan.spaces))
        turns: Turns = "seconds" if plan.fair and seconds else "sampler"
        if turns == "sampler" and (plan.fair or settings.sampler == "grid"):
            turns = "trials"
        self._proposer = Proposer(plan.spaces, directions, settings.sampler, settings.seed, turns)
        self._own_fronts: dict[str, tuple[Row, ...]] = {}
        self._deadline = plan.started + seconds if seconds else None
        self._running: dict[int, Proposal] = {}
        self._early: dict[int, Outcome] = {}  # trials that ended before the baseline did
        self._asked = BASELINE
        self._reason = ""
        self.interrupted = False

    @property
    def most_jobs(self) -> float:
        """The baseline, and as many trials as the budget and the space allow."""
        size = sum(space.size for space in self.plan.spaces)
        return 1 + min(size, self.plan.budget.trials or size)

    def ask(self, slots: int) -> Job | None:
        """The next job, or None from the moment that there are no more."""
        plan, settings = self.plan, self.plan.settings
        job = Job(BASELINE, plan.baseline, {}, settings.seed, settings.cpus_per_trial)
        if self._asked != BASELINE:
            self._reason = self._reason or self._spent()
            proposal = None if self._reason else self._proposer.propose()
            if proposal is None:
                self._reason = self._reason or self._exhausted()
                return None
            job = replace(
                job,
                number=self._journal.begin(proposal),
                source=proposal.space.source,
                params=proposal.space.fixed | proposal.params,
                evaluations=settings.evaluations,
                strengths=settings.strengths,
                deadline=self._deadline,
                share=plan.trial_seconds(slots),
            )
            self._running[job.number] = proposal
        self._asked += 1
        return job

    def tell(self, number: int, outcome: Outcome) -> None:
        if number == BASELINE:
            self._set_baseline(outcome)
        else:
            self._early[number] = outcome
        # The baseline may add a constraint, so nothing is judged before it is known.
        if self.result.baseline:
            self._judge_early()

    @property
    def over(self) -> bool:
        """Whether to end now, without waiting for running trials."""
        if self.interrupted or (self._reason and not self._running and self.result.baseline):
            return True
        late = self._deadline is not None and time.time() > self._deadline + GRACE
        return late and bool(self.result.having("complete"))

    def close(self, reason: str = "") -> Result:
        """Record what was still running as stopped, and say why the search ended."""
        self._judge_early()
        if self._running and self._deadline and time.time() > self._deadline:
            self._reason = self._out_of_time()
        for number, proposal in self._running.items():
            name, seconds = proposal.space.name, time.time() - proposal.asked
            trial = Trial(number, name, _settings(proposal), "stopped", proposal.asked, seconds)
            self._journal.finish(trial, None)
            self.result = replace(self.result, trials=(*self.result.trials, trial))
        self._running.clear()
        reason = "interrupted" if self.interrupted else reason or self._reason
        self._publish(reason=reason, interrupted=self.interrupted)
        return self.result

    def _set_baseline(self, outcome: Outcome) -> None:
        if outcome.error:
            raise SearchError(f"The baseline, {self.plan.baseline}, failed:\n{outcome.error}")
        trial = _trial(BASELINE, self.plan.baseline, {}, outcome)
        self._journal.keep_baseline(trial)
        point = trial.points[-1]
        self._publish(baseline=Row(trial, point), goal=self.plan.goal.anchored(point.val))

    def _judge_early(self) -> None:
        while self._early:
            number = min(self._early)
            self._judge(number, self._early.pop(number))

    def _judge(self, number: int, outcome: Outcome) -> None:
        proposal, before = self._running.pop(number), self.result
        goal, told = before.goal, None
        trial = _trial(number, proposal.space.name, _settings(proposal), outcome)
        if trial.points:
            rivals = before.front
            if self.plan.fair:
                rivals = self._own_fronts.get(trial.model, ())
                self._own_fronts[trial.model] = front.extended(goal, rivals, trial)
            values = front.point_to_tell(goal, rivals, trial.points).val
            told = Told(
                [values[name] for name in goal.objectives],
                {str(each): each.shortfall(values) for each in goal.constraints},
            )
        self._journal.finish(trial, told)
        self._proposer.hear(proposal, told, trial.seconds)
        rows = front.extended(goal, before.front, trial)
        volume = pareto.hypervolume(
            front.matrix(goal, (row.point for row in rows)),
            goal.maximise,
            goal.reference(before.baseline.point.val if before.baseline else {}),
        )
        history = (*before.history, Mark(time.time(), volume))
        self._publish(trials=(*before.trials, trial), front=rows, history=history)

    def _publish(self, **changes: Any) -> None:
        self.result = replace(self.result, **changes)
        self._on_change(self.result)

    def _spent(self) -> str:
        if self._asked == self.plan.budget.trials:
            return f"the budget of {count(self._asked, 'trial')} was reached"
        # One trial always runs, however short the time.
        if self._asked and self._deadline and time.time() >= self._deadline:
            return self._out_of_time()
        return ""

    def _out_of_time(self) -> str:
        return f"the time budget of {duration(self.plan.budget.seconds or 0)} was reached"

    def _exhausted(self) -> str:
        if names := self._proposer.given_up:
            return f"nothing is left to try: {', '.join(names)} failed {FAILURES} times running"
        return "the space is exhausted: every configuration was tried"


def _settings(proposal: Proposal) -> Params:
    """Every hyperparameter, defaults included."""
    try:
        return proposal.space.build(proposal.params).model_dump(mode="json")
    except InputError:  # a combination that the model refuses; the trial failed with the reason
        return proposal.space.fixed | proposal.params


def _trial(number: int, model: str, params: Params, outcome: Outcome) -> Trial:
    started, seconds = outcome.started, outcome.seconds
    if outcome.error:
        return Trial(number, model, params, "failed", started, seconds, error=outcome.error)
    return Trial(number, model, params, "complete", started, seconds, outcome.points)
