"""The search's ask and tell: hands out jobs, takes in outcomes, and says when to stop."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.errors import InputError, SearchError
from tuner.search import front
from tuner.search.budget import count, duration
from tuner.search.journal import Entry, Journal
from tuner.search.plan import Plan
from tuner.search.record import BASELINE, Mark, Result, Row, Trial
from tuner.search.sampling import FAILURES, Proposal, Proposer, Told, Turns
from tuner.search.space import Params
from tuner.search.worker import Job, Outcome
from tuner_metrics import pareto

GRACE = 3.0  # seconds after the deadline in which running trials may evaluate what they have


class Study:
    """Goes on from whatever the journal holds.

    `result` is replaced, and handed to `on_change`, whenever a further trial ends.
    """

    def __init__(self, plan: Plan, journal: Path, on_change: Callable[[Result], None]) -> None:
        self.plan, self.result = plan, Result(plan.goal)
        settings, seconds = plan.settings, plan.budget.seconds
        self._journal = Journal(journal, plan)
        self._begun = len(self._journal.past)
        turns: Turns = "seconds" if plan.fair and seconds else "sampler"
        if turns == "sampler" and (plan.fair or settings.sampler == "grid"):
            turns = "trials"
        seed = settings.seed + (self._begun << 32)  # or a resumed run would repeat its first draws
        self._proposer = Proposer(plan.spaces, plan.goal.directions, settings.sampler, seed, turns)
        self._own_fronts: dict[str, tuple[Row, ...]] = {}
        self._deadline = plan.started + seconds if seconds else None
        self._running: dict[int, Proposal] = {}
        self._early: dict[int, Trial] = {}  # trials that ended before the baseline did
        self._again: list[Entry] = []  # trials that an earlier sitting left unfinished
        self._baseline_due = self._journal.baseline is None
        self._asked = False  # for a trial, in this sitting
        self.interrupted = False

        self._on_change: Callable[[Result], None] = lambda result: None
        self._replay()
        self._on_change = on_change
        self._reason = self._why_end(bool(self.result.trials))

    @property
    def most_jobs(self) -> float:
        """The baseline, and as many more trials as the budget and the space allow."""
        size = sum(space.size for space in self.plan.spaces)
        trials = min(size, self.plan.budget.trials or size)
        return self._baseline_due + trials - self._begun + len(self._again)

    @property
    def complete(self) -> bool:
        """Whether nothing is running, and nothing more will."""
        return bool(self._reason and not self._running and self.result.baseline)

    def ask(self, slots: int) -> Job | None:
        """The next job, or None from the moment that there are no more."""
        plan, settings = self.plan, self.plan.settings
        job = Job(BASELINE, plan.baseline, {}, settings.seed, settings.cpus_per_trial)
        if self._baseline_due:
            self._baseline_due = False
            return job
        self._reason = self._reason or self._why_end(self._asked)
        if self._reason:
            return None
        self._asked = True
        number, proposal = self._begin()
        self._running[number] = proposal
        return replace(
            job,
            number=number,
            source=proposal.space.source,
            params=proposal.space.fixed | proposal.params,
            evaluations=settings.evaluations,
            strengths=settings.strengths,
            deadline=self._deadline,
            share=plan.trial_seconds(slots),
        )

    def tell(self, number: int, outcome: Outcome) -> None:
        if self.interrupted and outcome.error:
            return  # the same signal may have ended the worker, so the trial is stopped, not failed
        if number != BASELINE:
            proposal = self._running[number]
            self._take(_trial(number, proposal.space.name, _settings(proposal), outcome))
            return
        if outcome.error:
            raise SearchError(f"The baseline, {self.plan.baseline}, failed:\n{outcome.error}")
        trial = _trial(BASELINE, self.plan.baseline, {}, outcome)
        self._journal.keep_baseline(trial)
        self._set_baseline(trial)

    @property
    def over(self) -> bool:
        """Whether to end now, without waiting for running trials."""
        if self.interrupted or self.complete:
            return True
        late = self._deadline is not None and time.time() > self._deadline + GRACE
        return late and self._asked and bool(self.result.having("complete"))

    def close(self, reason: str = "") -> Result:
        """Record what was still running as stopped, and say why the search ended."""
        self._judge_early()
        if self._running and self._deadline and time.time() > self._deadline:
            self._reason = self._out_of_time()
        stopped = [_stopped(*each) for each in self._running.items()]
        stopped += [entry.trial for entry in self._again]
        for trial in stopped:
            self._journal.finish(trial, None)
        self.result = replace(self.result, trials=(*self.result.trials, *stopped))
        self._running.clear()
        self._again.clear()
        reason = "interrupted" if self.interrupted else reason or self._reason
        self._publish(reason=reason, interrupted=self.interrupted)
        return self.result

    def _replay(self) -> None:
        """Judge the finished trials again in their order, which also teaches the samplers."""
        if self._journal.baseline:
            self._set_baseline(self._journal.baseline)
        for entry in self._journal.past:
            trial = entry.trial
            if trial.status == "stopped":
                self._again.append(entry)
            else:
                self._running[trial.number] = self._proposer.recall(trial.model, entry.drawn)
                self._take(trial)

    def _begin(self) -> tuple[int, Proposal]:
        if self._again:
            trial, drawn, _ = self._again.pop(0)
            self._journal.begin_again(trial.number)
            return trial.number, self._proposer.recall(trial.model, drawn)
        number, proposal = self._begun, self._proposer.propose()
        self._journal.begin(_stopped(number, proposal), proposal)
        self._begun += 1
        return number, proposal

    def _set_baseline(self, trial: Trial) -> None:
        point = trial.points[-1]
        self._publish(baseline=Row(trial, point), goal=self.plan.goal.anchored(point.val))
        self._judge_early()

    def _take(self, trial: Trial) -> None:
        self._early[trial.number] = trial
        # The baseline may add a constraint, so nothing is judged before it is known.
        if self.result.baseline:
            self._judge_early()

    def _judge_early(self) -> None:
        while self._early:
            self._judge(self._early.pop(min(self._early)))

    def _judge(self, trial: Trial) -> None:
        proposal, before = self._running.pop(trial.number), self.result
        goal, told = before.goal, None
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
        history = (*before.history, Mark(trial.started + trial.seconds, volume))
        self._publish(trials=(*before.trials, trial), front=rows, history=history)

    def _publish(self, **changes: Any) -> None:
        self.result = replace(self.result, **changes)
        self._on_change(self.result)

    def _why_end(self, tried: bool) -> str:
        """Empty while another trial may begin. Until one is `tried`, time is no limit."""
        trials = self.plan.budget.trials
        if trials and self._begun >= trials and not self._again:
            return f"the budget of {count(trials, 'trial')} was reached"
        if tried and self._deadline and time.time() >= self._deadline:
            return self._out_of_time()
        return self._exhausted() if self._proposer.exhausted and not self._again else ""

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


def _stopped(number: int, proposal: Proposal) -> Trial:
    name, seconds = proposal.space.name, time.time() - proposal.asked
    return Trial(number, name, _settings(proposal), "stopped", proposal.asked, seconds)


def _trial(number: int, model: str, params: Params, outcome: Outcome) -> Trial:
    started, seconds = outcome.started, outcome.seconds
    if outcome.error:
        return Trial(number, model, params, "failed", started, seconds, error=outcome.error)
    return Trial(number, model, params, "complete", started, seconds, outcome.points)
