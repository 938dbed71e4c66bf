"""Measure ranked lists against one held-out part."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from tuner_metrics import METRICS, bootstrap, parse_metric
from tuner_metrics.base import GROUP, MOST_GROUPS, MetricSpec
from tuner_metrics.lists import PASS_ELEMENTS, Lists
from tuner_metrics.part import Cutoff, Part

LORENZ_STEPS = 20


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
        item_groups: np.ndarray | None = None,
        device: str = "cpu",
    ) -> None:
        self.k = k
        self._part = Part(
            train,
            truth,
            tail=tail,
            groups=groups,
            protocol=protocol,
            masked=masked,
            device=device,
            item_groups=item_groups,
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
            and (self._part.n_providers > 0 or not metric.by_provider)
        )

    def measure(
        self,
        items: Tensor,
        scores: Tensor,
        names: Iterable[str],
        details: bool = False,
        drawn: Iterable[str] = (),
    ) -> dict[str, Tensor]:
        """Each named metric as float64 [S], for S sets of lists given as [S, users, K].

        An item of -1 is an empty slot, whatever its score. A list holds no item twice.
        Those that are `drawn` also get `draws_<name>`, [S, DRAWS], if they are means over users.
        If one compares groups, so does each group's nDCG, and UMAD gets its floor `noise_<name>`.
        """
        specs = {name: parse_metric(name) for name in names}
        formulas = {name: spec.formula("ranking") for name, spec in specs.items()}
        for name, spec in specs.items():
            if not self.allows(spec):
                needs = "two user groups" if self._part.n_users else "users"
                needs = (
                    "groups of items" if spec.metric.by_provider else f"{needs} with held-out items"
                )
                raise ValueError(f"{name!r} needs {needs}.")
        resampled = [spec for spec in map(parse_metric, drawn) if self.allows(spec)]

        def one_pass(*block: Tensor) -> dict[str, Tensor]:
            at = self._at_cutoffs(block)
            values = {name: formulas[name](at(spec.cutoff)) for name, spec in specs.items()}
            return values | (at(None).details() if details else {}) | self._chance(at, resampled)

        return self._in_passes(one_pass, items, scores)

    def per_user(self, items: Tensor, scores: Tensor, names: Iterable[str]) -> dict[str, Tensor]:
        """[S, users with a held-out item] for each of the named that is a mean over users."""
        at, found = self._at_cutoffs((items, scores)), {}
        for spec in filter(self.allows, map(parse_metric, names)):
            found[str(spec)] = spec.formula("ranking")(bootstrap.PerUser.sharing(at(spec.cutoff)))
        return {name: values for name, values in found.items() if values.ndim == 2}

    def distribution(self, items: Tensor, scores: Tensor) -> dict[str, Tensor]:
        """[S, ...]: Lorenz curves of exposure, and the largest item groups' shares of the slots."""
        part = self._part

        def one_pass(*block: Tensor) -> dict[str, Tensor]:
            lists = self._at_cutoffs(block)(None)
            found = {"items": _lorenz(lists.counts.double())}
            if part.n_providers:
                found["item_groups"] = _lorenz(lists.provider_counts / part.provider_size)
                shares = lists.provider_counts[:, part.largest_providers] / lists.slots[:, None]
                found["shares"] = shares.nan_to_num()
            return found

        return self._in_passes(one_pass, items, scores) if part.n_users else {}

    def _chance(
        self, at: Callable[[int | None], Lists], specs: Sequence[MetricSpec]
    ) -> dict[str, Tensor]:
        found, few = {}, self._part.n_groups <= MOST_GROUPS
        resampled = cache(lambda cutoff: bootstrap.Resampled.sharing(at(cutoff)))
        for spec in specs:
            if few or not spec.grouped:
                values = spec.formula("ranking")(resampled(spec.cutoff))
                if len(values) == bootstrap.DRAWS * at(None).sets:
                    found[f"draws_{spec}"] = values.view(-1, bootstrap.DRAWS)
        if grouped := [spec for spec in specs if spec.grouped]:
            for spec in dict.fromkeys(
                [MetricSpec("umad"), *(x for x in grouped if x.name == "umad")]
            ):
                gaps = spec.formula("ranking")(bootstrap.RandomGroups.sharing(at(spec.cutoff)))
                found[f"noise_{spec}"] = gaps.view(-1, bootstrap.DRAWS).quantile(bootstrap.NOISE, 1)
        if grouped and few:
            by_group = zip(self._part.group_labels, resampled(None).group_ndcg.T, strict=True)
            found |= {f"draws_{GROUP}{n + 1}": x.reshape(-1, bootstrap.DRAWS) for n, x in by_group}
        return found

    def _at_cutoffs(self, block: tuple[Tensor, ...]) -> Callable[[int | None], Lists]:
        """The block's lists at any cut-off, each built once."""
        built: dict[int, Lists] = {}

        def at(cutoff: int | None) -> Lists:
            k = cutoff or self.k
            if k not in self._cutoffs:
                self._cutoffs[k] = Cutoff(self._part, k)
            if k not in built:
                built[k] = Lists(self._part, self._cutoffs[k], *block)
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


def _lorenz(exposures: Tensor) -> Tensor:
    """[S, LORENZ_STEPS + 1]: the share of exposure that the least exposed 0%, 5%... have."""
    cumulative = torch.nn.functional.pad(exposures.sort(1).values.cumsum(1), (1, 0))
    steps = torch.nn.functional.interpolate(
        cumulative[None], LORENZ_STEPS + 1, mode="linear", align_corners=True
    )
    return (steps[0] / cumulative[:, -1:]).nan_to_num()
