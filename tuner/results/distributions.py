"""Search ranges as Optuna's distributions."""

import warnings
from collections.abc import Mapping

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from tuner.results.space import is_whole
from tuner_models.base import Choice, Range

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)


def distributions(searched: Mapping[str, Range | Choice]) -> dict[str, BaseDistribution]:
    def convert(domain: Range | Choice) -> BaseDistribution:
        if isinstance(domain, Choice):
            return CategoricalDistribution(tuple(domain))
        if is_whole(domain):
            return IntDistribution(int(domain.low), int(domain.high), domain.log)
        return FloatDistribution(domain.low, domain.high, domain.log)

    return {name: convert(domain) for name, domain in searched.items()}
