"""From a run folder back to a plan that continues it."""

from dataclasses import replace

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
    saved, began_with, command = record["settings"], record["versions"], record["command"]
    seconds, fair = record["budget"]["seconds"], record["budget"]["fair"]
    spaces, rerankers = spaces_of(record), spaces_of(record, "rerankers")
    plugins.reload_metrics(record)
    sources = {name: each["source"] for name, each in record.get("metrics", {}).items()}
    plugins.check_unchanged(
        record, sources | {each.name: each.source for each in spaces + rerankers}
    )
    settings = resolve(SearchSettings, saved, asked.model_dump(exclude={"run"}, exclude_none=True))
    with folder.locked(asked.run):
        # The recorded spaces have --set in them already, and do not depend on today's free memory.
        plan = prepare(settings.model_copy(update={"set": ()}), spaces, rerankers)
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
