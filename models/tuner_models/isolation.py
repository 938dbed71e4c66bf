"""A plug-in's fit, made to repeat under its seed and to score in evaluation mode.

Built-in models need none of this: they draw from `ops.Noise`, and have no `nn.Module`.
Generators and hooks belong to the process, so it must run one plug-in at a time.
"""

import random
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from scipy.sparse import csr_array
from torch.nn import functional
from torch.nn.modules import module as hooks
from torch.overrides import TorchFunctionMode

from tuner_models.base import Context, Model
from tuner_models.scorers import Deferred, Scorer

WHAT_TO_YIELD = (
    "It must yield a scorer from tuner_models.scorers, such as "
    "`yield Products.of_vectors(user_vectors, item_vectors)`, or an instance of your own subclass "
    "of Scorer. For a torch module, subclass tuner_models.torch_model.TorchModel instead."
)
_DROPOUTS = [each for name, each in vars(functional).items() if "dropout" in name]


def fit(
    model: Model, train: csr_array, ctx: Context, modes: bool = True
) -> Generator[Scorer, None, None]:
    """`model.fit`. Without `modes`, a plug-in's modules stay in the mode that it leaves them in."""
    if model.is_built_in():
        yield from model.fit(train, ctx)
        return
    randomness, modules = _Randomness(ctx), _Modules()
    with closing(_steps(model, train, ctx)) as steps:
        while True:
            with randomness.in_use(), modules.collecting():
                modules.restore()
                try:
                    scorer = next(steps)
                except StopIteration:
                    return
                finally:
                    if modes:
                        modules.evaluate()
            if modes and type(scorer) is Deferred:
                scorer.build = _NoDropout().around(scorer.build)
            yield scorer


def _steps(model: Model, train: csr_array, ctx: Context) -> Generator[Scorer, None, None]:
    """Nothing of `fit` runs before the first step, even if it is no generator."""
    steps = model.fit(train, ctx)
    for step in steps if isinstance(steps, Iterator | list | tuple) else [None]:
        if not isinstance(step, Scorer):
            did = "yielded a " + type(step).__name__ if step is not None else "yielded nothing"
            raise TypeError(f"{type(model).__name__}.fit {did}. {WHAT_TO_YIELD}")
        yield step


class _Randomness:
    """The global generators as one fit left them, so that nothing between its epochs matters."""

    def __init__(self, ctx: Context) -> None:
        self._device, seed = ctx.device, ctx.seed % 2**32
        devices = dict.fromkeys(["cpu", ctx.device])
        self._state: list[Any] = [
            random.Random(seed).getstate(),
            np.random.RandomState(seed).get_state(),
            *(torch.Generator(each).manual_seed(seed).get_state() for each in devices),
        ]

    @contextmanager
    def in_use(self) -> Iterator[None]:
        outside = self._swap(self._state)
        try:
            yield
        finally:
            self._state = self._swap(outside)

    def _swap(self, state: list[Any]) -> list[Any]:
        before = [random.getstate(), np.random.get_state(), torch.get_rng_state()]
        random.setstate(state[0])
        np.random.set_state(state[1])
        torch.set_rng_state(state[2])
        if self._device != "cpu":
            before.append(torch.cuda.get_rng_state(self._device))
            torch.cuda.set_rng_state(state[3], self._device)
        return before


class _Modules:
    """Every `nn.Module` that a fit builds or calls. They often live in closures, out of reach."""

    def __init__(self) -> None:
        self._training: WeakKeyDictionary[torch.nn.Module, bool] = WeakKeyDictionary()

    @contextmanager
    def collecting(self) -> Iterator[None]:
        def note(module: torch.nn.Module, *_: Any) -> None:
            self._training.setdefault(module, False)

        with ExitStack() as stack:
            stack.enter_context(hooks.register_module_forward_pre_hook(note))
            stack.enter_context(hooks.register_module_module_registration_hook(note))
            stack.enter_context(hooks.register_module_parameter_registration_hook(note))
            yield

    def evaluate(self) -> None:
        for module in {each for root in list(self._training) for each in root.modules()}:
            self._training[module], module.training = module.training, False

    def restore(self) -> None:
        for module, training in list(self._training.items()):
            module.training = module.training or training


class _NoDropout(TorchFunctionMode):
    """A bare `F.dropout(x, p)` has no module to tell it that training is over."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _DROPOUTS:
            return args[0]
        return func(*args, **(kwargs or {}))

    def around(self, build: Callable[[], Scorer]) -> Callable[[], Scorer]:
        def built() -> Scorer:
            with self:
                return build()

        return built
