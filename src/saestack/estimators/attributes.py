"""Fitted attributes that are views of the network."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, SupportsIndex

from saestack.compute.arrays import Floats
from saestack.network.layers import Dense
from saestack.network.network import Network


class HasNetwork(Protocol):
    network_: Network


class LayerArrays:
    """``coefs_`` or ``intercepts_``: one array of each layer, which users may also assign to."""

    def __init__(self, part: str) -> None:
        self._part = part

    def __get__(self, model: HasNetwork | None, kind: type) -> list[Floats]:
        if model is None:
            return []
        arrays = [getattr(layer, self._part) for layer in model.network_.layers]
        return _WritesBack(arrays, partial(self.__set__, model))

    def __set__(self, model: HasNetwork, arrays: Iterable[Floats]) -> None:
        layers: list[Any] = list(model.network_.layers)
        for depth, array in zip(range(len(layers)), arrays, strict=True):
            change: Callable[..., Any] = (
                Dense._replace if isinstance(layers[depth], Dense) else replace
            )
            layers[depth] = change(layers[depth], **{self._part: array})
        model.network_ = replace(model.network_, layers=tuple(layers))


class _WritesBack(list[Floats]):
    def __init__(self, arrays: list[Floats], write: Callable[[list[Floats]], None]) -> None:
        super().__init__(arrays)
        self._write = write

    def __setitem__(self, place: SupportsIndex | slice, value: Any) -> None:
        super().__setitem__(place, value)
        self._write(self)

    def __reduce__(self) -> tuple[type, tuple[list[Floats]]]:
        return list, (list(self),)  # a copy is a plain list, and leaves the model behind
