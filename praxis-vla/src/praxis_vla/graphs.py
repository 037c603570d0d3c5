"""CUDA graphs. A query is thousands of small kernels, whose launches cost more than their work."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from typing import Any

import torch
from torch import Tensor

from praxis_vla.noise import Draw, Noise

MAX_GRAPHS = 256
"""For one function. Calls with yet other shapes run as they are."""


class Replayed:
    """A function that is recorded once for each set of shapes, and then replayed.

    It must keep no state and never wait for the device. Its arguments are tensors, one Noise and
    hashable constants, in lists, tuples, dicts or dataclasses.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._graphs: dict[tuple[Any, ...], _Graph] = {}
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, *arguments: Any) -> Any:
        leaves = _leaves(arguments)
        (noise,) = (x for x in leaves if isinstance(x, Noise))
        key = tuple(
            (x.shape, x.dtype) if isinstance(x, Tensor) else x for x in leaves if x is not noise
        )
        if graph := self._graphs.get(key):
            return graph.replay(leaves, noise)
        tape = _Tape(noise)
        result = self._function(*_map(arguments, Noise, lambda _: tape))
        if len(self._graphs) < MAX_GRAPHS:
            self._graphs[key] = _Graph(self._function, arguments, tape, self._pool)
        return result


class _Tape(Noise):
    """Notes a call's draws, and once rewound gives the same tensors again."""

    def __init__(self, source: Noise) -> None:
        self._source = source
        self.drawn: list[tuple[Draw, Tensor]] = []
        self._again: list[Tensor] | None = None

    def draw(self, how: Draw) -> Tensor:
        if self._again is not None:
            return self._again.pop(0)
        self.drawn.append((how, values := self._source.draw(how)))
        return values.clone()

    def rewound(self) -> Noise:
        self._again = [values for _, values in self.drawn]
        return self


class _Graph:
    def __init__(
        self, function: Callable[..., Any], arguments: Any, tape: _Tape, pool: Any
    ) -> None:
        own = _map(_map(arguments, Tensor, Tensor.clone), Noise, lambda _: tape.rewound())
        self._inputs, self._drawn, self._graph = _leaves(own), tape.drawn, torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, pool, capture_error_mode="thread_local"):
            self._result = function(*own)

    def replay(self, leaves: list[Any], noise: Noise) -> Any:
        for own, given in zip(self._inputs, leaves, strict=True):
            if isinstance(own, Tensor):
                own.copy_(given)
        for how, own in self._drawn:
            own.copy_(noise.draw(how))
        self._graph.replay()
        return _map(self._result, Tensor, Tensor.clone)  # The graphs share their memory.


def _map(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_map(each, kind, change) for each in value)
    if isinstance(value, dict):
        return {name: _map(each, kind, change) for name, each in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **_map(vars(value), kind, change))
    return change(value) if isinstance(value, kind) else value


def _leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    _map(value, object, found.append)
    return found
