"""From a run folder back to a plan that continues it."""

from dataclasses import replace
from typing import Any

from tuner import plugins
from tuner.errors import InputError
from tuner.machine import versions
from tuner.results import stored
from tuner.results.budget import count, duration
from tuner.results.corrections import predated
from tuner.results.stored import spaces_of
from tuner.search.plan import Plan, prepare
from tuner.search.recording import folder
from tuner.settings import ResumeSettings, SearchSettings, resolve


def prepare_resume(asked: ResumeSettings) -> Plan:
    """Check that a run can go on, with the settings that it began with and those `asked` for."""
    record = stored.read_settings(asked.run)
    began_with, command = record["versions"], record["command"]
    seconds, fair = record["budget"]["seconds"], record["budget"]["fair"]
    settings = settings_of(record, asked.model_dump(exclude={"run"}, exclude_none=True))
    with folder.locked(asked.run):
        plan = plan_of(record, settings)
        settings = settings.model_copy(update={"out": asked.run})
        plan = replace(plan, settings=settings, fair=fair, command=command, resumed=True)

        from tuner.search.recording.journal import Journal

        past = Journal(asked.run / stored.JOURNAL, plan).past
    spent = max((entry.spent for entry in past), default=0.0)
    if asked.trials and asked.trials < len(past):
        raise InputError(
            f"--trials {asked.trials}: the budget is the run's total, and it has begun "
            f"{count(len(past), 'trial')}. Ask for at least that many."
        )
    if asked.time and asked.time < min(spent, seconds or spent):
        raise InputError(
            f"--time {duration(asked.time)}: the budget is the run's total, and it has spent "
            f"{duration(spent)}. Ask for more than that."
        )
    stopped = sum(entry.trial.status == "stopped" for entry in past)
    notes = [
        *plan.notes,
        *predated(record, plan.goal),
        f"Resuming after {duration(spent)}: {count(len(past) - stopped, 'trial')} finished, "
        f"{stopped} unfinished",
    ]
    notes += [
        f"Note: this run began with {name} {before}, and goes on with {now}"
        for name, now in versions().items()
        if (before := began_with.get(name)) != now
    ]
    if asked.memory:
        notes.append("Note: --memory brings back no model that was left out, and no failed trial")
    return replace(plan, started=plan.started - spent, notes=notes)


def settings_of(record: dict[str, Any], changes: dict[str, Any]) -> SearchSettings:
    """A run's settings, once its plug-ins are loaded and found unchanged."""
    plugins.reload_metrics(record)
    sources = {name: each["source"] for name, each in record.get("metrics", {}).items()}
    spaces = spaces_of(record) + spaces_of(record, "rerankers")
    plugins.check_unchanged(record, sources | {each.name: each.source for each in spaces})
    return resolve(SearchSettings, record["settings"], changes)


def plan_of(record: dict[str, Any], settings: SearchSettings) -> Plan:
    # The recorded spaces have --set in them already, and do not depend on today's free memory.
    spaces = spaces_of(record), spaces_of(record, "rerankers")
    settings = settings.model_copy(update={"set": ()})
    return prepare(settings, *spaces, *spaces_of(record, "weighting"), adapt=False)
