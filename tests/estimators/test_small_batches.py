from copy import deepcopy

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

import saestack
from saestack.errors import DataWarning

X, Y = (part[np.random.default_rng(0).permutation(178)] for part in load_wine(return_X_y=True))


@pytest.mark.parametrize("size", [1, 5])
@pytest.mark.parametrize(
    ("make", "extra", "least"),
    [
        (saestack.SparseAutoencoder, {}, 0.8),
        (saestack.AutoencoderClassifier, {"classes": [0, 1, 2]}, 0.9),
        (saestack.AutoencoderRegressor, {}, 0.75),
    ],
)
def test_a_stream_of_a_few_rows_at_a_time_is_learnt(make, extra, least, size):
    model = make(random_state=0).partial_fit(X[:20], Y[:20], **extra)
    for start in range(20, 130, size):
        model.partial_fit(X[start : start + size], Y[start : start + size])
    assert model.n_samples_seen_ == 130
    assert model.score(X[130:], Y[130:]) > least


@pytest.mark.parametrize("rows", [[0], [0, 0, 0]])
@pytest.mark.parametrize(
    ("make", "extra"),
    [
        (saestack.SparseAutoencoder, {}),
        (saestack.AutoencoderClassifier, {"classes": [0, 1, 2]}),
        (saestack.AutoencoderRegressor, {}),
    ],
)
def test_a_stream_may_start_on_rows_that_are_all_alike(make, extra, rows):
    with pytest.warns(DataWarning, match="keep their units"):
        make().partial_fit(X[rows], Y[rows], **extra)
    scaled = scale(X)
    model = make(scaling=None, random_state=0).partial_fit(scaled[rows], Y[rows], **extra)
    for start in range(1, 130, 3):
        model.partial_fit(scaled[start : start + 3], Y[start : start + 3])
    assert model.score(scaled[130:], Y[130:]) > 0.75


def test_unlabelled_rows_lend_a_later_batch_no_weight():
    model = saestack.AutoencoderClassifier((8,), unlabeled_label=-1, random_state=0)
    twin = deepcopy(model.partial_fit(X[:100], Y[:100], classes=[0, 1, 2]))
    model.partial_fit(X, np.where(np.arange(178) < 170, -1, Y))
    twin.partial_fit(X[170:], Y[170:])
    np.testing.assert_allclose(model.predict_proba(X), twin.predict_proba(X), atol=1e-4)


def test_the_recent_rows_are_not_saved(tmp_path):
    model = saestack.SparseAutoencoder(5, random_state=0).partial_fit(X[:20]).partial_fit(X[20:23])
    saestack.save(model, tmp_path / "m.safetensors")
    assert all(23 not in array.shape for array in load_file(tmp_path / "m.safetensors").values())
    assert saestack.load(tmp_path / "m.safetensors").partial_fit(X[23:25]).n_samples_seen_ == 25
