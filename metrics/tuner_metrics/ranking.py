"""Measure ranked lists against one held-out part."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from tuner_metrics import METRICS, bootstrap, parse_metric
from tuner_metrics.base import MOST_GROUPS, MetricSpec
from tuner_metrics.lists import PASS_ELEMENTS, Lists
from tuner_metrics.part import Cutoff, Part


class RankingEvaluator:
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
        self.names = tuple(name for name in METRICS if self.allows(MetricSpec(name)))

    def allows(self, spec: MetricSpec) -> bool:
        metric = spec.metric
        return (
            metric.task == "ranking"
            and metric.formula is not None
            and self._part.n_users > 0
            and (self._part.n_groups > 1 or not metric.grouped)
        )

    def measure(
        self, items: Tensor, scores: Tensor, names: Iterable[str], details: bool = False
    ) -> dict[str, Tensor]:
        """Each named metric as float64 [S], for S sets of lists given as [S, users, K].

        An item of -1 is an empty slot, whatever its score. A list holds no item twice.
        """
        specs = {name: parse_metric(name) for name in names}
        formulas = {name: spec.formula("ranking") for name, spec in specs.items()}
        for name, spec in specs.items():
            if not self.allows(spec):
                needs = "two user groups" if self._part.n_users else "users"
                raise ValueError(f"{name!r} needs {needs} with held-out items.")

        def one_pass(*block: Tensor) -> dict[str, Tensor]:
            at = self._at_cutoffs(Lists, block)
            values = {name: formulas[name](at(spec.cutoff)) for name, spec in specs.items()}
            return values | at(None).details() if details else values

        return self._in_passes(one_pass, items, scores)

    def bounds(self, items: Tensor, scores: Tensor, names: Iterable[str]) -> dict[str, Tensor]:
        """`low_` and `high_` of each metric that is a mean over users, and `noise_` of UMAD."""
        specs: dict[str, MetricSpec] = {
            name: spec
            for name in names
            if (spec := parse_metric(name)).name in self.names
            and not (spec.grouped and self._part.n_groups > MOST_GROUPS)
        }

        def one_pass(*block: Tensor) -> dict[str, Tensor]:
            resampled = self._at_cutoffs(bootstrap.Resampled, block)
            shuffled, found = self._at_cutoffs(bootstrap.Shuffled, block), dict[str, Tensor]()
            for name, spec in specs.items():
                formula = spec.formula("ranking")
                drawn = formula(resampled(spec.cutoff)).view(len(block[0]), -1)
                if drawn.shape[1] == bootstrap.DRAWS:
                    found |= {f"{end}_{name}": at for end, at in bootstrap.interval(drawn).items()}
                if spec.name == "umad":
                    gaps = formula(shuffled(spec.cutoff)).view(-1, bootstrap.DRAWS)
                    found[f"noise_{name}"] = gaps.quantile(bootstrap.NOISE, 1)
            return found

        return self._in_passes(one_pass, items, scores)

    def _at_cutoffs(
        self, kind: type[Lists], block: tuple[Tensor, ...]
    ) -> Callable[[int | None], Lists]:
        """The block's lists at any cut-off, each built once."""
        built: dict[int, Lists] = {}

        def at(cutoff: int | None) -> Lists:
            k = cutoff or self.k
            if k not in self._cutoffs:
                self._cutoffs[k] = Cutoff(self._part, k)
            if k not in built:
                built[k] = kind(self._part, self._cutoffs[k], *block)
            return built[k]

        return at

    def _in_passes(
        self, one_pass: Callable[..., dict[str, Tensor]], items: Tensor, scores: Tensor
    ) -> dict[str, Tensor]:
        per_set = max(self._part.n_users, len(self._part.pair_user), 1) * items.shape[2]
        step = max(1, PASS_ELEMENTS[items.device.type] // per_set)
        first, *rest = map(one_pass, items.split(step), scores.split(step))
        if not rest:
            return first
        return {name: torch.cat([each[name] for each in (first, *rest)]) for name in first}
