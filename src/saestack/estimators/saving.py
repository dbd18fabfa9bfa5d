"""The model file: which classes it may hold, and how each is taken apart and built again."""

import os
from dataclasses import fields
from functools import cached_property
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from saestack import __version__
from saestack.estimators.base import Estimator
from saestack.estimators.migration import upgraded
from saestack.estimators.wholeness import check_whole
from saestack.network.layers import Dense
from saestack.storage.treefile import TreeFile

# Files hold the names on the left, so those never change. The classes may move or be renamed.
_CLASSES = {
    "SparseAutoencoder": "estimators.sparse.SparseAutoencoder",
    "StackedAutoencoder": "estimators.stacked.StackedAutoencoder",
    "AutoencoderClassifier": "estimators.classifier.AutoencoderClassifier",
    "AutoencoderRegressor": "estimators.regressor.AutoencoderRegressor",
    "AutoencoderOutlierDetector": "estimators.outliers.AutoencoderOutlierDetector",
    "AutoencoderImputer": "estimators.imputer.AutoencoderImputer",
    "TopKAutoencoder": "estimators.topk.TopKAutoencoder",
    "PatchAutoencoder": "estimators.patches.PatchAutoencoder",
    "ColumnEncoder": "data.columns.ColumnEncoder",
    "WindowEncoder": "data.window_encoder.WindowEncoder",
    "Scaling": "data.scaling.Scaling",
    "Familiar": "data.familiar.Familiar",
    "Inputs": "data.inputs.Inputs",
    "Network": "network.network.Network",
    "Dense": "network.layers.Dense",
    "ThresholdEncoder": "network.topk.Encoder",  # only read: the last name is the one written
    "TopKEncoder": "network.topk.Encoder",
    "TopKDecoder": "network.topk.Decoder",
    "Patches": "network.patches.Patches",
    "Bank": "network.patches.Bank",
    "Window": "network.patches.Window",
    "Committee": "network.committee.Committee",
    "Bounded": "network.committee.Bounded",
    "Mending": "network.mending.Mending",
    "Ramps": "network.ramps.Ramps",
    "Trees": "network.trees.Trees",
    "Diagnostics": "training.diagnostics.Diagnostics",
    "Distance": "network.distance.Distance",
    "Neighbourhood": "network.views.Neighbourhood",
    "FeatureView": "network.views.FeatureView",
    "Restorer": "network.restoring.Restorer",
    "Mixture": "network.mixture.Mixture",
    "Domain": "data.filling.Domain",
    "Balance": "network.views.Balance",
    "Evaluation": "estimators.evaluation.Evaluation",
    "Stage": "training.trainer.Stage",
}
_NAME_OF = {f"saestack.{place}": name for name, place in _CLASSES.items()}
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
# These describe the machine or the pipeline that a model was fitted in, not the model. The last
# holds training rows.
_LEFT_BEHIND = ("checkpoint", "device", "_metadata_request", "_recent")
_VIEWS = ("coefs_", "intercepts_")  # of the network, for those who read the file without saestack


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one safetensors file, whole or not at all.

    The file holds the parameters, weights, scaling, column encoding and training record. It holds
    no training rows, and leaves out ``device`` and ``checkpoint``.
    """
    if not isinstance(model, Estimator):
        raise TypeError(
            f"save takes a saestack estimator and then a path; got a {type(model).__name__}."
        )
    check_is_fitted(model)
    _MODEL_FILE.write(model, path)


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `save` or ``saestack fit`` wrote. No code in the file is run.

    Raises
    ------
    ValueError
        If the file is damaged, is no saestack model, or has a newer format.
    """
    model = _MODEL_FILE.read(path)
    if not isinstance(model, Estimator):
        raise ValueError(f"{path} is damaged: it holds no estimator.")
    return model


class _ModelParts:
    def take_apart(self, value: Any) -> tuple[str, dict[str, Any]] | None:
        if isinstance(value, np.random.RandomState):
            return "RandomState", dict(value.get_state(legacy=False))
        if isinstance(value, np.random.Generator):
            return "Generator", dict(value.bit_generator.state)
        if value is np.float32 or value is np.float64:
            return "FloatType", {"name": value.__name__}
        if type(value).__name__ == "NAType":
            return "NA", {}
        name = _NAME_OF.get(f"{type(value).__module__}.{type(value).__qualname__}")
        if name is None:
            return None
        if isinstance(value, Estimator):
            return name, _estimator_state(value)
        if isinstance(value, Dense):
            return name, value._asdict()
        return name, {field.name: getattr(value, field.name) for field in fields(value)}

    def build(self, name: str, state: dict[str, Any]) -> Any:
        if name in ("RandomState", "Generator") and state["bit_generator"] in _BIT_GENERATORS:
            bits = getattr(np.random, state["bit_generator"])()
            if name == "Generator":
                bits.state = state
                return np.random.Generator(bits)
            legacy = np.random.RandomState(bits)
            legacy.set_state(state)
            return legacy
        if name == "FloatType":
            return np.dtype(state["name"]).type
        if name == "NA":
            return import_module("pandas").NA
        if name not in _CLASSES:
            raise ValueError(f"it holds a {name!r}, which is no part of a model")
        module, _, class_name = _CLASSES[name].rpartition(".")
        kind = getattr(import_module(f"saestack.{module}"), class_name)
        if not issubclass(kind, Estimator):
            return kind(**state)
        model = kind()  # a parameter that the file lacks keeps its default
        state = state if "network_" in state else upgraded(state)
        vars(model).update({key: state[key] for key in state.keys() - {*_LEFT_BEHIND, *_VIEWS}})
        check_whole(model)
        return model


_MODEL_FILE = TreeFile("model", 3, _ModelParts(), __version__)


def _estimator_state(model: Estimator) -> dict[str, Any]:
    state = {
        name: value
        for name, value in vars(model).items()
        if name not in _LEFT_BEHIND
        and not isinstance(getattr(type(model), name, None), cached_property)
    }
    # First, so that tensors which other parts share are named after the model's own weights.
    return {name: list(getattr(model, name, [])) for name in _VIEWS} | state
