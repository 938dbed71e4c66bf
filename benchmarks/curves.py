"""The fronts that `benchmarks.front` has recorded, as tables and as a plot."""

from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import Any

import moocore
import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent / "fronts"
PLOT = Path(__file__).parents[1] / "docs/hypervolume.png"
REFERENCE = [0.0, 0.0]  # nDCG and APLT
# The arm that races each rival, what they race for, and the rival's seconds.
RACES = {
    "stock": ("lightgcn", "val", 600),
    "release": ("default", "val", 600),
    "irspack": ("default", "ndcg", 300),
}
COLOURS = {"stock": "#8a8f98", "release": "#8a8f98", "lightgcn": "#1f66b3", "default": "#1f66b3"}
LABELS = {
    "stock": "stock search",
    "release": "tuner 0.1.0",
    "lightgcn": "tuner",
    "default": "tuner",
}
PANELS = {
    "men": ("LightGCN on Amazon Men", "stock"),
    "ml-100k": ("LightGCN on ml-100k", "stock"),
    "gowalla": ("All models on Gowalla", "release"),
}
type Curves = dict[tuple[str, ...], pd.DataFrame]  # by data, arm and seed


def path(arm: str, data: str, seed: int) -> Path:
    return FOLDER / f"{data}_{arm}_{seed}.csv"


def save(file: Path, points: Iterable[dict[str, Any]], start: float, seconds: float) -> None:
    """Validation hypervolume and nDCG whenever one rose, and last of all the front's on test."""
    timely = [point for point in points if point["time"] - start <= seconds]
    times = np.array([round(point["time"] - start, 1) for point in timely])
    val = np.array([point["val"] for point in timely])
    rows = [(x, _volume(val[times <= x]), val[times <= x, 0].max()) for x in np.unique(times)]
    curve = pd.DataFrame(rows, columns=["seconds", "val", "ndcg"]).round(6)
    curve = curve.drop_duplicates(["val", "ndcg"], ignore_index=True)
    front = compress(timely, moocore.is_nondominated(val, maximise=True))
    test = [point["test"] for point in front if "test" in point]
    curve.loc[len(curve)] = [seconds, *curve.iloc[-1, 1:]]
    curve.loc[len(curve) - 1, "test"] = round(_volume(np.array(test)), 6) if test else np.nan
    file.parent.mkdir(exist_ok=True)
    curve.to_csv(file, index=False)


def show() -> None:
    curves = {tuple(file.stem.split("_")): pd.read_csv(file) for file in sorted(FOLDER.iterdir())}
    last = pd.DataFrame({key: curve.iloc[-1] for key, curve in curves.items()}).T
    print(last.to_string(na_rep="", float_format="{:.4g}".format), end="\n\n")
    print("| Data | Rival | Its last value, by seed | Our seconds to the best | Times sooner |")
    print("|---|---|---|---|---|")
    for data, rival in dict.fromkeys(key[:2] for key in curves if key[1] in RACES):
        arm, column, seconds = RACES[rival]
        if not _of(curves, data, arm):
            continue
        theirs = [curve[column].iloc[-1] for curve in _of(curves, data, rival)]
        ours = [x["seconds"][x[column] >= max(theirs)].min() for x in _of(curves, data, arm)]
        times = ", ".join("never" if np.isnan(each) else f"{each:.1f}" for each in ours)
        sooner = seconds / np.median(np.nan_to_num(ours, nan=np.inf))
        values = ", ".join(f"{each:.4f}" for each in theirs)
        print(f"| {data} | {rival} | {values} | {times} | {sooner:.1f} |")
    _plot(curves)


def _of(curves: Curves, data: str, arm: str) -> list[pd.DataFrame]:
    return [curve for key, curve in curves.items() if key[:2] == (data, arm)]


def _volume(values: np.ndarray) -> float:
    return float(moocore.hypervolume(values, REFERENCE, maximise=True))


def _plot(curves: Curves) -> None:
    from matplotlib.figure import Figure

    figure = Figure((11, 3.6), dpi=110, layout="constrained")
    for axes, (data, (title, rival)) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        for arm in RACES[rival][0], rival:
            for at, curve in enumerate(_of(curves, data, arm)):
                style = {"color": COLOURS[arm], "label": None if at else LABELS[arm]}
                axes.step(curve["seconds"], curve["val"], where="post", **style)
        axes.set(title=title, xscale="log", xlabel="Seconds from the command's start")
        axes.set_xticks(ticks := [5, 10, 30, 60, 120, 600], map(str, ticks))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#eceef1")
        axes.legend(frameon=False, loc="lower right")
    figure.axes[0].set_ylabel("Validation hypervolume (nDCG × APLT)")
    figure.savefig(PLOT)
