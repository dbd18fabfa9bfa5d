"""What each parameter may be. A name means the same in every estimator."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from os import PathLike
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from saestack.data.scaling import Scaling
from saestack.data.scaling_rules import METHODS
from saestack.errors import ParameterError

Setting = TypeVar("Setting")


class Rule(NamedTuple):
    allows: Callable[[Any], bool]
    wording: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            lambda value: self.allows(value) or other.allows(value),
            f"{self.wording}, or {other.wording}",
        )


def one_of(*choices: str | None) -> Rule:
    return Rule(
        lambda value: isinstance(value, str | None) and value in choices,
        ", ".join(map(repr, choices)),
    )


def number(allows: Callable[[Any], bool], wording: str, kind: type = Real) -> Rule:
    return Rule(
        lambda value: isinstance(value, kind) and not isinstance(value, bool) and allows(value),
        wording,
    )


AUTO = one_of("auto")
COUNT = number(lambda value: value >= 1, "a whole number from 1 up", Integral)
_ITERATIONS = number(lambda value: value >= 0, "a whole number from 0 up", Integral)
_AMOUNT = number(lambda value: 0 <= value < math.inf, "a number from 0 up")
_SHARE = number(lambda value: 0 < value < 1, "a number between 0 and 1, both excluded")
_DROPPED = number(lambda value: 0 <= value < 1, "a number from 0 to below 1")
_FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")


def _shape(n_axes: int, wording: str) -> Rule:
    def allows(shape: object) -> bool:
        is_list = isinstance(shape, tuple | list) and len(shape) - n_axes in (0, 1)
        return is_list and all(map(COUNT.allows, as_list(shape)))

    return Rule(allows, wording) | one_of(None)


PER_LAYER = {
    "activation": one_of("auto", "sigmoid", "tanh", "satlin"),
    "decoder": one_of("auto", "sigmoid", "satlin", "linear"),
    "sparsity_target": _SHARE,
    "sparsity_weight": _AMOUNT | AUTO,
    "weight_decay": _AMOUNT | AUTO,
    "masking_noise": _DROPPED | AUTO,
    "gaussian_noise": _AMOUNT,
    "max_iter": _ITERATIONS,
}
"""The settings of one layer's pre-training. A stack takes one value, or one for each layer."""

RULES = PER_LAYER | {
    "n_components": COUNT | AUTO,
    "hidden_layer_sizes": Rule(
        lambda sizes: bool(as_list(sizes)) and all(map(COUNT.allows, as_list(sizes))),
        "whole numbers from 1 up, such as (200, 100)",
    )
    | AUTO,
    "scaling": one_of(*METHODS, None)
    | Rule(lambda value: isinstance(value, Scaling), "a fitted model's scaling_"),
    "solver": one_of("auto", "lbfgs"),
    "dtype": Rule(
        lambda value: value in ("float32", "float64", np.float32, np.float64),
        "'float32' or 'float64'",
    ),
    "n_jobs": number(lambda value: value != 0, "a whole number but 0", Integral) | one_of(None),
    "checkpoint": Rule(lambda value: isinstance(value, str | PathLike | None), "a path, or None"),
    "warm_start": _FLAG,
    "pretraining": one_of("unsupervised", "supervised", None),
    "head_weight_decay": _AMOUNT | AUTO,
    "head_max_iter": _ITERATIONS,
    "head_intercept": _FLAG,
    "fine_tune": _FLAG,
    "fine_tune_weight_decay": _AMOUNT | AUTO,
    "fine_tune_max_iter": _ITERATIONS | AUTO,
    "fine_tune_dropout": _DROPPED | AUTO,
    "fine_tune_consistency": _AMOUNT | AUTO,
    "early_stopping": _FLAG,
    "validation_fraction": _SHARE,
    "validation_split": one_of("auto", "random", "last"),
    "image_shape": _shape(2, "(height, width) or (height, width, channels)"),
    "signal_shape": _shape(1, "(length,) or (length, channels)"),
    "contamination": number(lambda value: 0 < value <= 0.5, "a number above 0, up to 0.5"),
    "max_faulty": number(lambda value: 0 <= value <= 0.25, "a number from 0 to 0.25"),
}
_NOISY = ("masking_noise", "gaussian_noise", "fine_tune_dropout", "fine_tune_consistency")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | np.ndarray) else [value]


def check_settings(settings: Mapping[str, object], rules: Mapping[str, Rule]) -> None:
    """Raise a ParameterError for the first setting at fault."""
    is_stack = settings.keys() >= {*PER_LAYER, "hidden_layer_sizes"}
    for name, value in settings.items():
        values = as_list(value) if is_stack and name in PER_LAYER else [value]
        if name in rules and not all(map(rules[name].allows, values)):
            raise ParameterError(f"{name} must be {rules[name].wording}; got {value!r}.", name)
        is_noise = name in _NOISY and any(each not in (0, "auto") for each in values)
        if is_noise and settings.get("solver") == "lbfgs":
            raise ParameterError(
                f"{name}={value!r} makes the objective random, and the line search of "
                f"solver='lbfgs' needs a fixed one. Use solver='auto', or {name}=0.",
                name,
            )


def chosen(setting: Setting | str, default: Setting) -> Setting:
    """The user's setting, or `default` where that is "auto"."""
    return default if isinstance(setting, str) and setting == "auto" else cast(Setting, setting)


def refuse_change(name: str, setting: object, fitted: object) -> None:
    """When a fit carries on, this setting must be "auto" or as it was fitted."""
    if as_list(chosen(setting, fitted)) != as_list(fitted):
        raise ParameterError(
            f"{name}={setting!r}, but the fitted weights have {fitted!r}. "
            "Leave it as it was, or fit afresh.",
            name,
        )
