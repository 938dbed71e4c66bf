"""What a report calls things, and their colours, on the page and on paper alike."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tuner_metrics import parse_metric
from tuner_metrics.base import BAND, GROUP

PARTS = {"val": "validation", "test": "test", "refit": "test after refit"}
BANDS = {
    f"{BAND}1": "1 (most popular)",
    f"{BAND}2": "2",
    f"{BAND}3": "3",
    f"{BAND}4": "4",
    f"{BAND}5": "5 (least popular)",
}
COLOURS = (
    *("#1f6fd0", "#e8710a", "#1a9a6c", "#d1344b", "#8456c9", "#12a5bf"),
    *("#b98c00", "#d65db1", "#7a5238", "#6f9419", "#1d3a7a"),
)
SHADES = ("#27496d", "#5b9bd5", "#d9a441", "#7fb89a")  # of bars, which stand for points
BASELINE_SHADES = ("#d3d8df", "#7d8794", "#c9b8a3", "#4a525e", "#b5a6c9")
INK, GREY, PALE, GRID = "#1c2430", "#98a1ad", "#d3d8df", "#eceef1"
ROSE = "#e3a6a6"  # of points that miss a constraint
LONGEST = 40  # characters of a name in a plot
_SPELT = {
    **{name: name.upper() for name in ("hr", "mrr", "map", "efd", "epc", "aplt", "aclt", "arp")},
    **{name: name.upper() for name in ("umad", "rmse", "mae")},
    "ndcg": "nDCG",
    "popreo": "PopREO",
    "poprsp": "PopRSP",
    "umad_rat": "UMADrat",
    "provider_gini": "provider gini",
    "provider_coverage": "provider coverage",
    "worst_ndcg": "worst nDCG",
}


def title(metric: str, k: int) -> str:
    spec = parse_metric(metric)
    cut = f"@{spec.cutoff or k}" if spec.task == "ranking" else ""
    return _SPELT.get(spec.name, spec.name) + cut


def listing(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def axis_title(metric: str, k: int) -> str:
    better = "higher" if parse_metric(metric).maximise else "lower"
    return f"{title(metric, k)} ({better} is better)"


def short(name: str) -> str:
    """On one line and without its middle, since run folders differ at either end."""
    name, half = " ".join(name.split()), LONGEST // 2
    return name if len(name) <= LONGEST else f"{name[: half - 1]}…{name[-half:]}"


def setting(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return ", ".join(map(setting, value)) if isinstance(value, list | tuple) else str(value)


def groups(records: Iterable[Mapping[str, Any]], keys: Iterable[str]) -> dict[str, str]:
    """The name of each group among the `keys` of a point's values."""
    names = dict(enumerate(max((each.get("groups", ()) for each in records), key=len), 1))
    numbers = [int(key.removeprefix(GROUP)) for key in keys if re.fullmatch(rf"{GROUP}\d+", key)]
    return {f"{GROUP}{n}": short(names.get(n, f"group {n}")) for n in sorted(numbers)}
