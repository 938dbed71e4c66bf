"""The parent run's description, which links to a saved view with scatter charts of the front."""

import json
import re
import time
from itertools import combinations
from typing import Any

from mlflow import MlflowClient

from tuner.results.goal import Goal
from tuner.tracking import entities

DESCRIPTION = "mlflow.note.content"
VIEW = "mlflow.sharedViewState."  # the experiment's tags in which MLflow keeps saved views


def describe(
    client: MlflowClient, experiment: str, parent: str, front: str, name: str, goal: Goal
) -> None:
    """Nothing in it changes when the run is resumed."""
    view = {
        "name": f"Front of {name}",
        "createdAt": entities.ms(time.time()),
        "state": json.dumps(_view(front, goal)),
    }
    client.set_experiment_tag(experiment, VIEW + front, json.dumps(view))
    query = f"viewStateShareKey={front}&compareRunsMode=CHART&workflowType=machine_learning"
    subject = f", subject to {' and '.join(map(str, goal.constraints))}" * bool(goal.constraints)
    paragraphs = [
        # First, since MLflow fades out all but the first lines.
        f"[Plot the front and the baselines](#/experiments/{experiment}/runs?{query})",
        _text(f"A tuner search for the best {', '.join(goal.objectives)}{subject}."),
        "The child `front` holds a run for each point of the front, whose metric `on_front` is 1, "
        "and one for each baseline, where it is 0. The other children are the trials, with their "
        "values before re-ranking. Validation chose the front, so quote the test values. The "
        "artifact `report.html` has the full report.",
        "MLflow draws only the runs that it has loaded, 100 at first. For a longer front, press "
        "*Load more* at the end of the list of runs.",
    ]
    client.set_tag(parent, DESCRIPTION, "\n\n".join(paragraphs))


def _view(front: str, goal: Goal) -> dict[str, Any]:
    names = goal.objectives
    parts = ("val", "test")
    pairs = [(f"{part}_{x}", f"{part}_{y}") for y, x in combinations(names, 2) for part in parts]
    charts = [
        {
            "uuid": str(place),
            "type": "SCATTER",
            "metricSectionId": "front",
            "xaxis": {"type": "METRIC", "key": entities.key(x)},
            "yaxis": {"type": "METRIC", "key": entities.key(y)},
        }
        for place, (x, y) in enumerate(pairs or [(f"val_{names[0]}", f"test_{names[0]}")])
    ]
    return {
        "searchFilter": f"tags.`{entities.PARENT}` = '{front}'",
        # Sorted by date, the points would be folded under their parent, and not be drawn.
        "orderByKey": f"metrics.`{entities.key(f'val_{names[0]}')}`",
        "orderByAsc": not goal.maximise[0],
        "runsHiddenMode": "SHOW_ALL",  # and not the first 10
        "compareRunCharts": charts,
        "compareRunSections": [
            {"uuid": "front", "name": "Front", "display": True, "isReordered": False, "columns": 2}
        ],
        "isAccordionReordered": True,  # which keeps this section first
    }


def _text(text: str) -> str:
    """As entities, which every dialect of Markdown leaves alone."""
    return re.sub(r"[^\w ,.=]|_", lambda mark: f"&#{ord(mark[0])};", text)
