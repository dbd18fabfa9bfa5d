"""Each message names the cause and, where there is one, the remedy."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

from saestack import (
    AutoencoderClassifier,
    AutoencoderOutlierDetector,
    AutoencoderRegressor,
    SparseAutoencoder,
    StackedAutoencoder,
)


@pytest.mark.parametrize(
    ("value", "message"),
    [(np.nan, "NaN in column 4. Fill"), (-np.inf, "infinity in column 4. Replace")],
)
@pytest.mark.parametrize("row", [0, 150, 300])
def test_nan_and_infinity_in_fit_and_afterwards(make, table, value, message, row):
    X, y = table
    bad = X.copy()
    bad[row, 4] = value
    if np.isnan(value) and make().__sklearn_tags__().input_tags.allow_nan:
        assert np.isfinite(make(max_iter=1).fit(bad, y).transform(bad)).all()
        return
    with pytest.raises(ValueError, match=message):
        make(max_iter=1).fit(bad, y)
    with pytest.raises(ValueError, match=message):
        make(max_iter=1).fit(X, y).transform(np.tile(bad, (1 + row, 1)))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.empty((0, 3)), "0 sample"),
        (np.empty((4, 0)), "0 feature"),
        (np.ones(4), "Reshape your data"),
        (np.ones((4, 2, 2)), "dim 3"),
        ([["a", "b"]] * 4, "strings"),
        (np.ones((4, 2), complex), "Complex"),
        (np.ma.masked_equal(np.eye(4), 1), "masked values. Fill"),
    ],
)
def test_what_is_not_a_matrix_of_numbers(make, X, message):
    with pytest.raises(ValueError, match=message):
        make().fit(X, np.arange(len(X)) % 2)


def test_the_wrong_width_and_swapped_rows_and_columns(make, table):
    X, y = table
    with pytest.raises(NotFittedError, match="Call fit"):
        make().transform(X)
    model = make(max_iter=1).fit(X, y)
    with pytest.raises(ValueError, match=r"6 features.*expecting 7.*training columns\.$"):
        model.transform(X[:, :6])
    with pytest.raises(ValueError, match="rows and columns swapped"):
        model.transform(X.T)
    with pytest.raises(ValueError, match="layer must be from 0 to"):
        model.transform(X, layer=2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *[
            ({"sparsity_target": rho}, "sparsity_target must be a number between 0 and 1")
            for rho in (0, 1, -0.1, np.nan, "0.1")
        ],
        ({"weight_decay": -1}, "weight_decay must be a number from 0 up, or 'auto'; got -1"),
        ({"sparsity_weight": np.inf}, "sparsity_weight must be"),
        ({"activation": "relu"}, "activation must be 'auto', 'sigmoid', 'tanh', 'satlin'"),
        ({"solver": "adam"}, "solver must be 'auto', 'lbfgs'"),
        ({"max_iter": 2.5}, "max_iter must be a whole number"),
        ({"scaling": True}, "scaling must be"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"masking_noise": 1}, "masking_noise must be"),
        ({"gaussian_noise": 0.1, "solver": "lbfgs"}, "needs a fixed one. Use solver='auto'"),
        ({"decoder": "sigmoid", "scaling": "standard"}, "from 0 to 1.*Use decoder='linear'"),
        ({"decoder": "satlin", "scaling": "zca"}, "Use decoder='linear'"),
    ],
)
def test_bad_settings(make, table, settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings).fit(*table)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SparseAutoencoder(0), "n_components must be a whole number from 1"),
        (StackedAutoencoder(()), "hidden_layer_sizes must be"),
        (StackedAutoencoder((4, 0)), "hidden_layer_sizes must be"),
        (StackedAutoencoder((4, 4, 4), max_iter=(1, 2)), "max_iter has 2 values for 3 layers"),
        (StackedAutoencoder((4, 4), activation="tanh", decoder="sigmoid"), "runs from -1 to 1"),
        (AutoencoderClassifier(solver="lbfgs", fine_tune_dropout=0.2), "fine_tune_dropout=0"),
        (AutoencoderClassifier(solver="lbfgs", fine_tune_consistency=1), "fine_tune_consistency=0"),
        (AutoencoderClassifier(stack=StackedAutoencoder()), "stack must be a fitted"),
        (AutoencoderClassifier(class_weight={0: -1}), "class_weight must be"),
        (AutoencoderOutlierDetector(contamination=0.9), "contamination must be"),
    ],
)
def test_bad_settings_of_one_kind(table, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*table)


def test_a_device_that_is_not_there(table):
    pytest.importorskip("torch")
    with pytest.raises(ValueError, match=r"'cuda:99' is not available.*device=None"):
        SparseAutoencoder(device="cuda:99").fit(table[0])


def test_unscaled_values_too_large_to_square(make, table):
    with pytest.raises(ValueError, match="scaling='auto'"):
        make(scaling=None).fit(table[0] * 1e30, table[1])


@pytest.mark.parametrize("weight", [np.ones(5), np.zeros(301), -np.ones(301), np.full(301, np.nan)])
def test_bad_sample_weights(make, table, weight):
    with pytest.raises(ValueError, match="sample_weight"):
        make().fit(*table, sample_weight=weight)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (AutoencoderClassifier(), [1] * 6, "one class.*AutoencoderOutlierDetector"),
        (AutoencoderClassifier(unlabeled_label=-1), [-1] * 6, "no labelled row"),
        (AutoencoderClassifier(), [0, 1, np.nan] * 2, "first in row 2.*unlabeled_label"),
        (AutoencoderClassifier(), [0.5, 1.2, 3.3] * 2, "continuous.*AutoencoderRegressor"),
        (AutoencoderClassifier(), [0, 1, np.inf] * 2, "infinity"),
        (AutoencoderClassifier(), np.array([1, "a"] * 3, object), "all text or all numbers"),
        (AutoencoderClassifier(), [0, 1], "6 rows, but y has 2.*transpose X"),
        (AutoencoderRegressor(), [0, 1], "6 rows, but y has 2.*transpose X"),
        (AutoencoderRegressor(), [0, np.nan] * 3, "first in row 1.*X_unlabeled"),
    ],
)
def test_bad_targets(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(6, 2), y)


def test_bad_unlabelled_rows_groups_and_batches(table):
    X, y = table
    model = AutoencoderClassifier((4,), max_iter=1, early_stopping=True)
    with pytest.raises(ValueError, match="3 features"):
        model.fit(X, y, X_unlabeled=X[:, :3])
    with pytest.raises(ValueError, match="groups has shape"):
        model.fit(X, y, groups=[1, 2])
    with pytest.raises(ValueError, match="one group"):
        model.fit(X, y, groups=np.zeros(301))
    with pytest.raises(ValueError, match="classes must be passed"):
        model.partial_fit(X, y)
    with pytest.raises(ValueError, match=r"not in classes_: \[2\]"):
        model.partial_fit(X, y, classes=[0, 1])


def test_weights_and_layers_that_do_not_fit_together():
    W, b = (np.ones((5, 3)), np.ones((3, 5))), (np.ones(3), np.ones(5))
    model = SparseAutoencoder.from_weights(W, b)
    with pytest.raises(ValueError, match="need transposing"):
        SparseAutoencoder.from_weights(W[::-1], b)
    with pytest.raises(ValueError, match="NaN"):
        SparseAutoencoder.from_weights(W, (b[0] * np.nan, b[1]))
    with pytest.raises(ValueError, match="needs data"):
        SparseAutoencoder.from_weights(W, b, scaling="standard")
    with pytest.raises(ValueError, match="these codes have 3"):
        model.inverse_transform(np.ones((2, 5)))
    with pytest.raises(ValueError, match="must take that many"):
        StackedAutoencoder.from_layers([model, model])
    with pytest.raises(ValueError, match=r"coef must have shape \(3, 4\)"):
        AutoencoderClassifier.from_stack(StackedAutoencoder.from_layers([model]), np.ones((2, 4)))
