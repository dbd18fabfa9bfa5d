"""Fitted models of every kind and scaling, each with rows and the outputs that it gives."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import saestack
from saestack import (
    AutoencoderClassifier,
    AutoencoderOutlierDetector,
    AutoencoderRegressor,
    SparseAutoencoder,
    StackedAutoencoder,
)

QUICK = {"max_iter": 15, "random_state": 0}
TUNED = QUICK | {"head_max_iter": 15, "fine_tune_max_iter": 10}


class Case(NamedTuple):
    model: Any
    X: np.ndarray
    expected: dict

    def check(self, found, names=None):
        """Measures must agree to 1e-5 of their spread or size, and labels exactly."""
        for name in names or self.expected:
            expected, actual = self.expected[name], np.asarray(found[name])
            assert actual.shape == expected.shape, name
            if name == "label":
                assert actual.tolist() == expected.tolist()
                continue
            size = 1
            if name in ("reconstruction", "prediction"):
                size = np.ptp(expected, axis=0) + 1e-9 * abs(expected).max(axis=0)
            elif name == "score":
                size = abs(expected).max()
            assert (abs(actual - expected) <= 1e-5 * size).all(), name


def rows(kind="plain"):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 6)) + 0.5 * rng.normal(size=(300, 6))
    if kind == "offset":
        X = X * [1e-3, 1, 1, 1e20, 1e-20, 0] + [1e6, -1.7e9, 0, 0, 0, 5]
    if kind == "heavy":
        X[:, 1], X[:, 4] = np.exp(X[:, 1] * 2), rng.standard_cauchy(300)
    if kind == "gaps":
        X[rng.random(X.shape) < 0.1] = np.nan
        return pd.DataFrame(X, columns=["flow", "°C", "a'b", "d", "e", "f"])
    if kind == "counts":
        return rng.poisson(np.exp(X / 2)) * (np.arange(300) > 0)[:, None] * 1.0
    if kind == "wide":
        return rng.normal(size=(400, 1100))
    return X


SIGNAL = rows()[:, 0]
THIRDS = np.digitize(SIGNAL, np.quantile(SIGNAL, [1 / 3, 2 / 3]))
BUILDERS = {
    **{
        f"scaling {method}": (lambda m=method: SparseAutoencoder(5, scaling=m, **QUICK), "plain")
        for method in (None, "common", "minmax", "standard", "pca", "zca")
    },
    "large offset": (lambda: SparseAutoencoder(5, **QUICK), "offset"),
    "heavy tails": (lambda: SparseAutoencoder(5, **QUICK), "heavy"),
    "counts": (lambda: SparseAutoencoder(5, scaling="counts", **QUICK), "counts"),
    "empty cells": (lambda: SparseAutoencoder(5, **QUICK), "gaps"),
    "satlin": (
        lambda: SparseAutoencoder(5, activation="satlin", decoder="satlin", **QUICK),
        "plain",
    ),
    "float64": (lambda: StackedAutoencoder((5, 4), dtype="float64", **QUICK), "heavy"),
    "stack": (lambda: StackedAutoencoder((8, 5, 3), activation="tanh", **QUICK), "plain"),
    "numbered classes": (lambda: AutoencoderClassifier((5, 4), **TUNED), "offset", THIRDS * 7 - 1),
    "named classes": (
        lambda: AutoencoderClassifier((5,), **TUNED),
        "gaps",
        pd.Series(["low", "it's fair", "very high"])[THIRDS],
    ),
    "accents": (
        lambda: AutoencoderClassifier((5,), **TUNED),
        "plain",
        np.array(["é", "高", "a"])[THIRDS],
    ),
    "true or false": (lambda: AutoencoderClassifier((5,), **TUNED), "plain", SIGNAL > 0),
    "one target": (lambda: AutoencoderRegressor((5, 4), **TUNED), "heavy", 1e7 + SIGNAL),
    "two targets": (lambda: AutoencoderRegressor((5,), **TUNED), "plain", rows()[:, :2] * [1, 1e9]),
    "committee of classes": (lambda: AutoencoderClassifier(**QUICK), "gaps", THIRDS),
    "committee of targets": (
        lambda: AutoencoderRegressor(**QUICK),
        "plain",
        np.sin(rows()[:, :2]) + rows()[:, 2:4],
    ),
    "detector": (lambda: AutoencoderOutlierDetector((3,), **QUICK), "heavy"),
    "wide detector": (lambda: AutoencoderOutlierDetector((4,), **QUICK), "wide"),
    "thresholds": (
        lambda: saestack.TopKAutoencoder(16, k=3, selection="batch", random_state=0),
        "plain",
    ),
    "top-k": (lambda: saestack.TopKAutoencoder(16, k=3, random_state=0), "plain"),
}


@pytest.fixture(scope="session", params=BUILDERS)
def case(request):
    build, kind, *y = BUILDERS[request.param]
    X = rows(kind)
    model = build().fit(X, *y)
    if request.param == "committee of targets":
        X[::7, 0] = np.nan  # a column that it always had
    if kind == "heavy":
        assert model.scaling_.squash is not None
    codes = model.transform(X)
    expected = {"codes": codes.toarray() if sparse.issparse(codes) else codes}
    if hasattr(model, "reconstruct"):
        expected["reconstruction"] = model.reconstruct(X)
    if isinstance(model, AutoencoderClassifier):
        expected |= {"probabilities": model.predict_proba(X), "label": model.predict(X)}
    if isinstance(model, AutoencoderRegressor):
        expected["prediction"] = model.predict(X)
    if isinstance(model, AutoencoderOutlierDetector):
        expected |= {"score": model.score_samples(X), "label": model.predict(X)}
    return Case(model, np.array(X, order="C"), expected)


@pytest.fixture
def quick_fit():
    return lambda X, **settings: SparseAutoencoder(4, **QUICK | settings).fit(X)
