"""Odd but valid input gives the answers that plain input gives, in all six estimators."""

from functools import cache, partial

import numpy as np
import pytest
from scipy import sparse

import saestack

SHORT = {"max_iter": 8, "hidden_layer_sizes": (6,)}
SUPERVISED = SHORT | {"head_max_iter": 8, "fine_tune_max_iter": 4, "fine_tune_weight_decay": 1e-3}
SUPERVISED |= {"head_weight_decay": 1e-3}
KINDS = {
    "sparse": (partial(saestack.SparseAutoencoder, 6, max_iter=8), "transform"),
    "stacked": (partial(saestack.StackedAutoencoder, (6, 4), max_iter=8), "transform"),
    "classifier": (partial(saestack.AutoencoderClassifier, **SUPERVISED), "predict_proba"),
    "regressor": (partial(saestack.AutoencoderRegressor, **SUPERVISED), "predict"),
    "detector": (partial(saestack.AutoencoderOutlierDetector, **SHORT), "decision_function"),
    "top-k": (partial(saestack.TopKAutoencoder, 8, 2, n_epochs=1), "transform"),
}
rng = np.random.default_rng(0)
CAUSES = rng.normal(size=(120, 3))
X = np.clip(12 * CAUSES @ rng.normal(size=(3, 5)) + rng.normal(size=(120, 5)), -100, 100).round()
y = CAUSES.argmax(axis=1)

SAME_DATA = {
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "strided backwards": lambda x: x[::-1].repeat(2, axis=1)[::-1, ::2],
    "big-endian": lambda x: x.astype(">f4"),
    "bytes whose differences wrap round": lambda x: (x + 128).astype(np.uint8),
    "float16 whose squares overflow": lambda x: (512 * x).astype(np.float16),
    "sparse bytes": lambda x: sparse.coo_array(x.astype(np.int8)),
    "tiny float32": lambda x: (1e-30 * x).astype(np.float32),
    "huge float32": lambda x: (1e30 * x).astype(np.float32),
    "tiny float64": lambda x: 1e-300 * x,
    "huge float64": lambda x: 1e300 * x,
    "nanoseconds": lambda x: x.astype(np.int64) * 10**9 + 17 * 10**17,
}


def answers(kind, rows):
    make, method = KINDS[kind]
    found = getattr(make(random_state=0).fit(rows, y), method)(rows)
    return found.toarray() if sparse.issparse(found) else found


@cache
def plain_answers(kind):
    return answers(kind, X)


@pytest.mark.parametrize("name", SAME_DATA)
@pytest.mark.parametrize("kind", KINDS)
def test_type_layout_and_units_change_no_answer(kind, name):
    np.testing.assert_allclose(answers(kind, SAME_DATA[name](X)), plain_answers(kind), atol=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_booleans_are_ones_and_zeros(kind):
    np.testing.assert_allclose(answers(kind, X > 0), answers(kind, 1.0 * (X > 0)), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_value_of_a_constant_column_changes_no_answer(kind):
    zero, *others = (answers(kind, np.c_[X, np.full(len(X), c)]) for c in (0, 0.1, 1e-30, 1e30))
    for other in others:
        np.testing.assert_allclose(other, zero, atol=0.01)
