"""What a model is: hyperparameters with search ranges, and a `fit` that yields scorers."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from tuner_models.cache import Cache

if TYPE_CHECKING:
    import numpy as np
    from scipy.sparse import csr_array

    from tuner_models.scorers import Scorer

Value = bool | int | float | str


@dataclass(frozen=True)
class Range:
    """Search between two bounds, both included; whole numbers if the bounds are."""

    low: float
    high: float
    log: bool = False


class Choice(tuple[Value, ...]):
    """Search among these values."""

    def __new__(cls, *values: Value) -> Choice:
        return super().__new__(cls, values)

    def __getnewargs__(self) -> tuple[Value, ...]:
        return tuple(self)


class Shape(NamedTuple):
    """The size of a training matrix."""

    users: int
    items: int
    pairs: int

    @classmethod
    def of(cls, train: csr_array) -> Shape:
        return cls(train.shape[0], train.shape[1], train.nnz)


class Taxonomy(NamedTuple):
    """A model's place in Table 1 of Anelli et al. (ECIR 2023); None where it has no entry."""

    passing: Literal["explicit", "implicit"]
    explored: Literal["same", "different", "same and different"]
    weighting: Literal["weighted", "unweighted"] | None
    latent: Literal["low", "high"] | None


class ProcessGroup(NamedTuple):
    """A place among the processes of torch.distributed's default group, which train one model."""

    rank: int
    size: int
    start_epoch: Callable[[], None] = lambda: None  # has the other ranks join in the next epoch


@dataclass(frozen=True)
class Context:
    """Where and how a model is fitted. Only `ops` looks at the device."""

    device: str = "cpu"
    seed: int = 0
    threads: int = 1
    task: Literal["ranking", "rating"] = "ranking"  # "rating" when a rating metric is asked for
    cache: Cache = field(default_factory=Cache)
    group: ProcessGroup | None = None
    user_ids: np.ndarray | None = None  # of train's rows, as text
    item_ids: np.ndarray | None = None  # of its columns
    # For each stored entry of train, in the order of `train.data`:
    times: np.ndarray | None = None  # of the pair's first event; only in a split by time
    weights: np.ndarray | None = None  # how many events it stands for


class Configurable(BaseModel):
    """Settings. Annotate a field with `Range` or `Choice` to have it searched."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def is_built_in(cls) -> bool:
        """As opposed to a plug-in, which may use global state, and which an export cannot run."""
        return cls.__module__.startswith(f"{__package__}.")

    @classmethod
    def space(cls) -> dict[str, Range | Choice]:
        """The searched hyperparameters. The others keep their defaults unless a user sets them."""
        return {
            name: domain
            for name, info in cls.model_fields.items()
            for domain in info.metadata
            if isinstance(domain, Range | Choice)
        }


class Model(Configurable):
    """A recommender. One with a field `epochs` is trained, and any other is a closed form."""

    tasks: ClassVar[tuple[str, ...]] = ("ranking",)
    has_sparsity: ClassVar[bool] = False
    needs_times: ClassVar[bool] = False  # and so a split by time
    fits_on_cpu: ClassVar[bool] = False  # on any device, so a search spares it a GPU's share
    taxonomy: ClassVar[Taxonomy | None] = None

    @property
    def last_epoch(self) -> int:
        """0 for a closed form."""
        return getattr(self, "epochs", 0)

    @classmethod
    def suited(cls, shape: Shape) -> dict[str, tuple[Value, Range | Choice]]:
        """The default and the range of each searched hyperparameter that changes with the data."""
        return {}

    @classmethod
    def portfolio(cls, shape: Shape) -> list[dict[str, Value]]:
        """Changes to the defaults that a search tries first, in this order."""
        return []

    @abstractmethod
    def fit(self, train: csr_array, ctx: Context) -> Iterator[Scorer]:
        """Yield a scorer once for a closed form, or after each of `epochs` epochs.

        A scorer is valid until the next one is asked for. `train` holds ratings, zeros included,
        and must not be changed.
        """

    def earliest_stop(self, shape: Shape) -> int:
        """The epoch before which a lack of progress on validation does not end training."""
        return 20

    def memory(self, shape: Shape) -> int:
        """Roughly the most bytes that fitting needs."""
        return 64 * shape.pairs

    def effort(self, shape: Shape) -> float:
        """Roughly the seconds that one core needs for an epoch, or for a closed form's fit."""
        return 1e-6 * shape.pairs
