"""Measure ranked lists against one held-out part."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from tuner_metrics import METRICS, parse_metric
from tuner_metrics.lists import Lists
from tuner_metrics.part import Cutoff, Part

# Elements in the largest intermediate. Sets of lists are measured in as few passes as this allows.
PASS_ELEMENTS = {"cpu": 1 << 19, "cuda": 1 << 27}


class Judge:
    """Built once for a part; `masked` is what was hidden from the lists besides train."""

    def __init__(
        self,
        train: csr_array,
        truth: csr_array,
        *,
        tail: np.ndarray,
        groups: np.ndarray,
        protocol: str,
        k: int,
        masked: csr_array | None = None,
        device: str = "cpu",
    ) -> None:
        self.k = k
        self._part = Part(
            train, truth, tail=tail, groups=groups, protocol=protocol, masked=masked, device=device
        )
        self._cutoffs: dict[int, Cutoff] = {}
        self.names = tuple(
            name
            for name, metric in METRICS.items()
            if metric.task == "ranking"
            and self._part.n_users > 0
            and (self._part.n_groups > 1 or not metric.grouped)
        )

    def measure(self, items: Tensor, scores: Tensor, names: Iterable[str]) -> dict[str, Tensor]:
        """Each named metric as float64 [S], for S sets of lists given as [S, users, K].

        An item of -1 is an empty slot, whatever its score. A list holds no item twice.
        """
        specs = {name: parse_metric(name) for name in names}
        formulas = {name: spec.formula("ranking") for name, spec in specs.items()}
        for name, spec in specs.items():
            if spec.name not in self.names:
                needs = "two user groups" if self._part.n_users else "users"
                raise ValueError(f"{name!r} needs {needs} with held-out items.")
        cutoffs = {name: spec.cutoff or self.k for name, spec in specs.items()}
        for k in set(cutoffs.values()) - self._cutoffs.keys():
            self._cutoffs[k] = Cutoff(self._part, k)

        per_set = max(self._part.n_users, len(self._part.pair_user), 1) * items.shape[2]
        step = max(1, PASS_ELEMENTS[items.device.type] // per_set)
        passes: dict[str, list[Tensor]] = {name: [] for name in specs}
        for block in zip(items.split(step), scores.split(step), strict=True):
            lists = {k: Lists(self._part, self._cutoffs[k], *block) for k in set(cutoffs.values())}
            for name, values in passes.items():
                values.append(formulas[name](lists[cutoffs[name]]))
        return {name: v[0] if len(v) == 1 else torch.cat(v) for name, v in passes.items()}
