"""Writing the Optuna study in the run folder.

A trial is recorded as stopped from the moment that it begins, and one line replaces that with its
outcome. So the journal is true wherever a crash cuts it.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import optuna
from optuna.trial import TrialState

from tuner.report.study import name_metrics
from tuner.results.distributions import distributions
from tuner.results.journal import (
    STUDY,
    check_nothing_is_lost,
    check_same,
    contents_of,
    damaged,
    lasting,
    open_storage,
)
from tuner.results.point import Trial
from tuner.results.result import Refits
from tuner.search.plan import Plan
from tuner.search.strategy.sampling import Observation, Proposal, tell
from tuner_models.base import Choice


class Journal:
    """Open it only while holding the run folder's lock."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self._plan = plan
        self._models = Choice(*(space.name for space in plan.spaces))
        if not path.exists():
            check_nothing_is_lost(path, 0)
        _mend(path)
        try:
            self._storage = open_storage(path)
            self._study = optuna.create_study(
                storage=self._storage,
                study_name=STUDY,
                directions=plan.goal.directions,
                sampler=optuna.samplers.RandomSampler(),  # never consulted
                load_if_exists=True,
            )
            self.baselines, self.past, _, self.refits = contents_of(self._study)
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(path, error) from None
        check_nothing_is_lost(path, len(self.past))
        self._id = self._storage.get_study_id_from_name(STUDY)
        self._check_identity()
        if self._study.metric_names is None:
            name_metrics(self._study, plan.goal.objectives)

    def begin(self, trial: Trial, proposal: Proposal) -> None:
        """Record a new trial as running."""
        space = proposal.space
        params = {f"{space.name}.{key}": value for key, value in proposal.params.items()}
        domains = {f"{space.name}.{key}": domain for key, domain in space.searched.items()}
        if proposal.draw:  # a blend is no choice of the sampler's
            params, domains = {"model": space.name} | params, {"model": self._models} | domains
        self._study.add_trial(
            optuna.trial.create_trial(
                state=TrialState.RUNNING,
                params=params,
                distributions=distributions(domains),
                user_attrs={"trial": _plain(trial), "drawn": proposal.params, "spent": self._now()},
            )
        )

    def begin_again(self, number: int) -> None:
        self._storage.set_trial_state_values(self._key(number), TrialState.RUNNING)

    def finish(self, trial: Trial, observed: Observation | None) -> float:
        """Record how a trial ended, unless that is done, and give the run's seconds at that time.

        A stopped one waits to be run again.
        """
        key, spent = self._key(trial.number), self._now()
        if (stored := self._storage.get_trial(key)).state != TrialState.RUNNING:
            return stored.user_attrs["spent"]
        entry = optuna.Trial(self._study, key)
        if stored.user_attrs["trial"]["status"] == "stopped":
            entry.set_user_attr("spent", spent)
            self._storage.set_trial_user_attr(key, "trial", _plain(trial))
            # Optuna reads back what it wrote, and would keep and copy a second set of the points.
            self._storage.get_trial(key).user_attrs["trial"]["points"] = []
        else:  # a crash came between that line and the next
            spent = stored.user_attrs["spent"]
        if observed:
            tell(self._study, entry, observed)
        else:
            states = {"stopped": TrialState.WAITING, "complete": TrialState.PRUNED}
            state = states.get(trial.status, TrialState.FAIL)
            self._storage.set_trial_state_values(key, state)
        return spent

    def keep_baselines(self, trials: Sequence[Trial]) -> None:
        first, *others = map(_plain, trials)
        if others:
            self._study.set_user_attr("systems", others)
        self._study.set_user_attr("baseline", first)

    def keep_refits(self, new: Refits) -> None:
        if new:
            self.refits |= {key: self.refits.get(key, {}) | own for key, own in new.items()}
            self._study.set_user_attr("refits", self.refits)

    def _key(self, number: int) -> int:
        return self._storage.get_trial_id_from_study_id_trial_number(self._id, number)

    def _now(self) -> float:
        return self._plan.spent

    def _check_identity(self) -> None:
        now = _identity(self._plan)
        if "identity" not in self._study.user_attrs:
            self._study.set_user_attr("identity", now)
        check_same(self._study.user_attrs["identity"], now, self._plan.settings)


def _identity(plan: Plan) -> dict[str, Any]:
    """Causes come before their effects: another seed also gives another split."""
    data = {"data": plan.task.split.fingerprint, **plan.task.digests}
    return lasting(plan.settings, plan.spaces, plan.task.rerankers) | data


def _mend(path: Path) -> None:
    """Optuna would append to a half-written line."""
    if path.exists():
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def _plain(trial: Trial) -> dict[str, Any]:
    """Not `asdict`, whose deep copy of every number costs more than the writing."""
    return vars(trial) | {"points": [vars(point) for point in trial.points]}
