"""The fronts that `benchmarks.front` has recorded, as tables and as a plot."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import moocore
import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent / "fronts"
PLOT = Path(__file__).parents[1] / "docs/hypervolume.png"
REFERENCE = [0.0, 0.0]  # nDCG and APLT
LINES = {
    "stock": ("(a) stock recipe", "#8a8f98"),
    "plain": ("(b) our LightGCN, plain TPE", "#d9822b"),
    "default": ("(c) default search", "#1f66b3"),
}
TITLES = {"men": "Amazon Men", "ml-100k": "ml-100k"}


def path(arm: str, data: str, seed: int) -> Path:
    return FOLDER / f"{data}_{arm}_{seed}.csv"


def save(file: Path, points: Iterable[dict[str, Any]], start: float, seconds: float) -> None:
    """Validation hypervolume whenever it rose within `seconds`, and test's for the last front."""
    timely = [point for point in points if point["time"] - start <= seconds]
    times = np.array([round(point["time"] - start, 1) for point in timely])
    val, test = (np.array([point[part] for point in timely]) for part in ("val", "test"))
    rows = [(moment, _volume(val[times <= moment])) for moment in np.unique(times)]
    curve = pd.DataFrame(rows, columns=["seconds", "val"]).round(6).drop_duplicates("val")
    chosen = moocore.is_nondominated(val, maximise=True)
    curve.loc[curve.index[-1], "test"] = round(_volume(test[chosen]), 6)
    file.parent.mkdir(exist_ok=True)
    curve.to_csv(file, index=False)


def show() -> None:
    curves = {tuple(file.stem.split("_")): pd.read_csv(file) for file in sorted(FOLDER.iterdir())}
    rows = []
    for (data, arm, seed), curve in curves.items():
        row = {"data": data, "arm": arm, "seed": seed, "at 30 s": _at(curve, 30)}
        row |= {"at 60 s": _at(curve, 60), "at 120 s": _at(curve, 120)}
        row |= {"last": curve["val"].iloc[-1], "test": curve["test"].iloc[-1]}
        for rival in ("stock", "plain") if arm in ("default", "flat") and data in TITLES else ():
            if (theirs := curves.get((data, rival, seed))) is not None:
                reached = curve["seconds"][curve["val"] >= theirs["val"].iloc[-1]].min()
                row |= {f"s to {rival}": reached, f"x {rival}": 600 / reached}
        rows.append(row)
    print(pd.DataFrame(rows).to_string(index=False, na_rep="", float_format="{:.4g}".format))
    _plot(curves)


def _volume(values: np.ndarray) -> float:
    return float(moocore.hypervolume(values, REFERENCE, maximise=True))


def _at(curve: pd.DataFrame, seconds: float) -> float:
    return curve["val"][curve["seconds"] <= seconds].max()


def _plot(curves: dict[tuple[str, ...], pd.DataFrame]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 3.8), dpi=110, layout="constrained")
    panels = dict(zip(TITLES, figure.subplots(1, len(TITLES)), strict=True))
    for (data, arm, seed), curve in curves.items():
        if data in panels and arm in LINES:
            label, colour = LINES[arm]
            end = 200 if arm == "default" else 600
            times, values = [*curve["seconds"], end], [*curve["val"], curve["val"].iloc[-1]]
            style = {"where": "post", "color": colour, "label": label if seed == "0" else None}
            panels[data].step(times, values, **style)
    for data, axes in panels.items():
        axes.set(title=TITLES[data], xscale="log", xlabel="Seconds from the command's start")
        axes.set_xticks([10, 30, 60, 120, 200, 600], ["10", "30", "60", "120", "200", "600"])
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#eceef1")
    panels["men"].set_ylabel("Validation hypervolume (nDCG × APLT)")
    entries = panels["men"].get_legend_handles_labels()
    figure.legend(
        *(each[::-1] for each in entries), frameon=False, loc="outside lower center", ncols=3
    )
    figure.savefig(PLOT)
