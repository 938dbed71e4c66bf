"""The search's ask and tell: hands out jobs, takes in outcomes, and says when to stop."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tuner import interrupts
from tuner.errors import SearchError
from tuner.results import front
from tuner.results.budget import count, duration
from tuner.results.journal import Entry
from tuner.results.point import BASELINE, Trial
from tuner.results.result import Refits, Result
from tuner.search.job import Job, Outcome
from tuner.search.plan import Plan
from tuner.search.recording.journal import Journal
from tuner.search.resources.retries import JobQueue
from tuner.search.strategy.policy import Policy
from tuner.search.strategy.sampling import FAILURES, Proposal

GRACE = 3.0  # seconds after the deadline in which running trials may evaluate what they have
# A search with no point yet outlasts its deadline, since starting is not the trial's time: it has
# this many seconds from when the baseline has ended, or before that from when there is a worker.
FIRST_TRIAL, START_UP = 20.0, 120.0
CONVERGED = "the front has stopped moving, and no --time or --trials was given"
QUIET = 30.0  # seconds without a result, after which the search says what it is waiting for


class Study:
    """Goes on from whatever the journal holds.

    `result` is replaced, and handed to `on_change`, whenever a trial ends or has further points.
    """

    def __init__(self, plan: Plan, journal: Path, on_change: Callable[[Result], None]) -> None:
        self.plan = plan
        # The second lacks the running trials.
        self.result = self._settled = Result(plan.goal, rules=plan.settings.rules)
        self._journal = Journal(journal, plan)
        self._begun = len(self._journal.past)
        self._policy = Policy(plan, self._begun)
        self._deadline = plan.started + plan.budget.seconds if plan.budget.seconds else None
        self._running: dict[int, Proposal] = {}
        self._so_far: dict[int, Trial] = {}  # of unfinished trials, over all their attempts
        self._reason = ""  # why no further trial begins
        self._early: dict[int, Trial] = {}  # trials that ended before the baseline did
        self._again: list[Entry] = []  # trials left unfinished before this resume
        self._queue = JobQueue([] if self._journal.baselines else [BASELINE])
        self._asked = False  # for a trial, in this run of the command
        self._interrupted = False
        self._measured = False  # whether any trial has a point
        self._patience = math.inf  # when a search without one ends
        self._heard, self._quiet, self._overdue = time.time(), QUIET, False

        self._on_change: Callable[[Result], None] = lambda result: None
        self._replay()
        self._publish()
        self._on_change = on_change
        self._reason = self._why_end(bool(self.result.trials))

    @property
    def interrupted(self) -> bool:
        return self._interrupted or interrupts.requested()

    def interrupt(self) -> None:
        self._interrupted = True

    @property
    def most_jobs(self) -> float:
        """Those that are running, and as many more as the budget and the space allow."""
        size = sum(space.size for space in self.plan.spaces)
        unbegun = min(size, self.plan.budget.trials or size) - self._begun + len(self._again)
        return (not self.result.baseline) + len(self._running) + (0 if self._reason else unbegun)

    @property
    def complete(self) -> bool:
        """Whether nothing is running, and nothing more will."""
        return bool(self._reason and not self._running and self.result.baseline)

    @property
    def over(self) -> bool:
        """Whether to end now, without waiting for running trials."""
        if self.interrupted or self.complete:
            return True
        if self._deadline is None or time.time() <= self._deadline + GRACE:
            return False
        return (self._asked and self._measured) or time.time() > self._patience

    @property
    def seconds_left(self) -> float:
        return max(0.0, (self._deadline or math.inf) - time.time())

    def pause(self, seconds: float) -> None:
        """The cluster has had no worker for these seconds, so they are not charged."""
        self.plan.waits.append(seconds)
        self._deadline = self._deadline and self._deadline + seconds
        self._patience, self._heard = self._patience + seconds, self._heard + seconds

    def reminder(self) -> str:
        """What the search is waiting for, when it has been silent or is past its deadline."""
        now = time.time()
        overdue = self._deadline is not None and now > self._deadline + GRACE and not self._overdue
        if not overdue and now < self._heard + self._quiet:
            return ""
        self._overdue, self._quiet = self._overdue or overdue, self._quiet * (1 if overdue else 2)
        awaited = [f"the baseline ({self.plan.baseline})"] * (not self.result.baseline)
        awaited += [f"trial {n} ({each.space.name})" for n, each in self._running.items()]
        line = f"Waiting for {', '.join(awaited[:4]) or 'a worker'}{', ...' * (len(awaited) > 4)}"
        if overdue:
            return f"{line}: the time is spent, but there is no result yet"
        return f"{line}: no result for {duration(round(now - self._heard))}"

    def ask(
        self, slots: int, holds: Callable[[list[int]], bool] = lambda needs: True
    ) -> Job | None:
        """The next job, or None if there is none now. A lost one may yet need running again.

        `holds` says whether trials that need those bytes may run at once.
        """
        self._patience = min(self._patience, time.time() + START_UP)
        if (job := self._next(slots, holds)) or self._queue.crowded or not self._may_begin():
            return job
        self._add(*self._begin())
        return self._next(slots, holds)

    def ask_for_cpu(self, slots: int, holds: Callable[[list[int]], bool]) -> Job | None:
        """A further job, for a core that the GPUs leave idle. It goes ahead of no other."""
        if self._queue or self._again or not self._may_begin():
            return None
        if not (proposal := self._policy.propose_for_cpu()):
            return None
        self._add(*self._record_begun(proposal))
        return self._next(slots, holds)

    def tell(self, number: int, outcome: Outcome) -> bool:
        """Take in a trial's latest step, and say whether it should take another."""
        if self.interrupted and outcome.error:
            return False  # the same signal may have ended the worker, so it is stopped, not failed
        self._heard, self._quiet = time.time(), QUIET
        if outcome.out_of_gpu_memory and self._queue.isolate(number):
            return False
        if number == BASELINE:
            self._take_baseline(outcome)
            return False
        before = self._so_far.pop(number, None) or _stopped(number, self._running[number])
        # A further attempt repeats the epochs of an earlier one, whose points stay as they are.
        reached = before.points[-1].epoch if before.points else -1
        new = tuple(point for point in outcome.points if point.epoch > reached)
        points = (*before.points, *front.thinned(self._settled.goal, before.points, new))
        trial = replace(before, started=outcome.started, seconds=outcome.seconds, points=points)
        trial = replace(trial, params=outcome.params or trial.params, estimates=outcome.estimates)
        if outcome.error:
            self._take(replace(trial, status="failed", error=outcome.error))
            return False
        halted = bool(new) and not self._policy.goes_on(number, points, self._settled)
        if outcome.last or halted:
            self._take(replace(trial, status="complete", halted=not outcome.last))
            return False
        self._so_far[number] = trial
        self._publish()
        return True

    def lose(self, number: int, outcome: Outcome) -> None:
        """A job's worker or node is gone. The job runs again, unless that keeps happening."""
        if self.interrupted:
            return
        if not self._queue.lose(number, self._running):
            self.tell(number, outcome)

    def close(self, reason: str = "") -> Result:
        """Record what was still running as stopped, and say why the search ended."""
        self._record_early()
        if (self._running or not self._reason) and self._deadline and time.time() > self._deadline:
            self._reason = self._out_of_time()
        stopped = [self._so_far.get(n) or _stopped(n, each) for n, each in self._running.items()]
        stopped += [entry.trial for entry in self._again]
        reason = "interrupted" if self.interrupted else reason or self._reason
        self._settled = replace(
            self._settled.with_stopped(stopped), reason=reason, interrupted=self.interrupted
        )
        for held in self._running, self._so_far, self._again:
            held.clear()
        self._publish()
        for trial in stopped:
            self._journal.finish(trial, None)
        self.keep_refits({})  # those of an earlier run of the command
        return self.result

    def keep_refits(self, new: Refits) -> None:
        """Once it is closed."""
        self._journal.keep_refits(new)
        self.result = self.result.with_refits(self._journal.refits)

    def _next(self, slots: int, holds: Callable[[list[int]], bool]) -> Job | None:
        begun = self._running.keys() - self._early.keys()
        number = self._queue.take(begun, lambda jobs: holds(list(map(self._need, jobs))))
        return None if number is None else self._job(number, slots)

    def _may_begin(self) -> bool:
        self._reason = self._reason or self._why_end(self._asked)
        return not self._reason

    def _add(self, number: int, proposal: Proposal) -> None:
        self._asked, self._running[number] = True, proposal
        self._queue.add(number)

    def _job(self, number: int, slots: int) -> Job:
        plan, settings = self.plan, self.plan.settings
        job = Job(number, plan.baseline, {}, settings.seed, settings.cpus_per_trial)
        if number == BASELINE:
            return job
        proposal = self._running[number]
        job = replace(
            job,
            source=proposal.space.source,
            params=proposal.space.fixed | proposal.params,
            evaluations=settings.evaluations,
            races=settings.halving and not plan.fair,
            strengths=settings.strengths,
            deadline=self._deadline,
            share=plan.trial_seconds(slots),
            memory=plan.largest_model if settings.memory else math.inf,
            leak=plan.memory.leak(slots),
        )
        return self._policy.brief(job, proposal, self._settled)

    def _need(self, number: int) -> int:
        return self.plan.memory.trial(None if number == BASELINE else self._running[number].model)

    def _replay(self) -> None:
        """Go through the finished trials again in their order, which also teaches the samplers."""
        if self._journal.baselines:
            self._set_baselines(self._journal.baselines)
        for entry in self._journal.past:
            trial = entry.trial
            if trial.status == "stopped":
                self._again.append(entry)
                if trial.points:
                    self._so_far[trial.number] = trial
                continue
            proposal = self._policy.propose_again(trial, entry.drawn)
            self._running[trial.number] = proposal
            self._policy.recall(trial, proposal, self._settled)
            self._take(trial)

    def _begin(self) -> tuple[int, Proposal]:
        if self._again:
            trial, drawn, _ = self._again[0]
            self._journal.begin_again(trial.number)
            del self._again[0]
            return trial.number, self._policy.propose_again(trial, drawn)
        return self._record_begun(self._policy.propose())

    def _record_begun(self, proposal: Proposal) -> tuple[int, Proposal]:
        self._journal.begin(_stopped(self._begun, proposal), proposal)
        self._begun += 1
        return self._begun - 1, proposal

    def _take_baseline(self, outcome: Outcome) -> None:
        name = self.plan.baseline
        if outcome.error:
            raise SearchError(f"The baseline, {name}, failed:\n{outcome.error}")
        points = {name: outcome.points[-1]} | outcome.systems
        trials = [
            Trial(
                BASELINE - at,
                each,
                {} if at else outcome.params,
                "complete",
                outcome.started,
                outcome.seconds,
                (point,),
            )
            for at, (each, point) in enumerate(points.items())
        ]
        self._journal.keep_baselines(trials)
        self._patience = time.time() + FIRST_TRIAL
        self._set_baselines(trials)

    def _set_baselines(self, trials: list[Trial]) -> None:
        self._settled = self._settled.with_baselines(trials)
        self._publish()
        self._record_early()

    def _take(self, trial: Trial) -> None:
        self._early[trial.number] = trial
        # The baseline may add a constraint, so nothing is judged before it is known.
        if self._settled.baseline:
            self._record_early()

    def _record_early(self) -> None:
        while self._early:
            trial = self._early.pop(min(self._early))
            observed = self._policy.observe(trial, self._running[trial.number], self._settled)
            self._settled = self._settled.with_finished(
                trial, self._journal.finish(trial, observed)
            )
            del self._running[trial.number]
            if self._reason == CONVERGED:  # this trial may have moved the front
                self._reason = ""
            self._publish()

    def _publish(self) -> None:
        self.result = self._settled.with_running(list(self._so_far.values()))
        self._measured = self._measured or any(True for _ in self.result.rows())
        self._on_change(self.result)

    def _why_end(self, tried: bool) -> str:
        """Empty while another trial may begin. Until one is `tried`, time is no limit."""
        trials, proposer = self.plan.budget.trials, self._policy.proposer
        if trials and self._begun >= trials and not self._again:
            return f"the budget of {count(trials, 'trial')} was reached"
        if tried and self._deadline and time.time() >= self._deadline:
            return self._out_of_time()
        if not self._again and self._policy.has_converged(self._settled):
            return CONVERGED
        if self._again or not proposer.exhausted:
            return ""
        if names := proposer.given_up:
            return f"nothing is left to try: {', '.join(names)} failed {FAILURES} times running"
        return "the space is exhausted: every configuration was tried"

    def _out_of_time(self) -> str:
        return f"the time budget of {duration(self.plan.budget.seconds or 0)} was reached"


def _stopped(number: int, proposal: Proposal) -> Trial:
    name, seconds = proposal.space.name, time.time() - proposal.asked
    return Trial(number, name, proposal.settings, "stopped", proposal.asked, seconds)
