import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from saestack import (
    AutoencoderClassifier,
    AutoencoderOutlierDetector,
    AutoencoderRegressor,
    SparseAutoencoder,
    StackedAutoencoder,
)

ESTIMATORS = [
    SparseAutoencoder(),
    StackedAutoencoder(),
    AutoencoderClassifier(),
    AutoencoderRegressor(),
    AutoencoderOutlierDetector(),
]
LOCAL_MINIMA = (
    "Weighted and repeated rows give the same J (test_weights_equal_repeated_rows), but start "
    "from other weights, so they end in other local minima."
)


def expected_failures(estimator):
    return {
        "check_sample_weight_equivalence_on_dense_data": LOCAL_MINIMA,
        "check_sample_weight_equivalence_on_sparse_data": LOCAL_MINIMA,
    }


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def iris():
    return load_iris(return_X_y=True, as_frame=True)


def test_grid_search_over_a_pipeline(iris):
    pipeline = make_pipeline(SparseAutoencoder(8, random_state=0), LogisticRegression(C=100))
    grid = {"sparseautoencoder__weight_decay": [1e-4, 1e-3]}
    assert GridSearchCV(pipeline, grid, cv=3).fit(*iris).best_score_ > 0.9


def test_unlabelled_rows_pass_through_a_pipeline(iris):
    X, y = iris
    marked = y.where(np.arange(len(y)) % 5 == 0, -1)
    model = AutoencoderClassifier(unlabeled_label=-1, random_state=0)
    assert make_pipeline(StandardScaler(), model).fit(X, marked).score(X, y) > 0.88
    assert model.classes_.tolist() == [0, 1, 2]


def test_cross_validation_keeps_a_fitted_stack(iris):
    stack = StackedAutoencoder((8,), random_state=0).fit(iris[0])
    before = stack.coefs_[0].copy()
    assert cross_val_score(AutoencoderClassifier(stack=stack), *iris, cv=3).mean() > 0.9
    np.testing.assert_array_equal(stack.coefs_[0], before)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_frames_in_and_out(estimator, iris):
    X, y = iris
    model = clone(estimator).set_output(transform="pandas").fit(X, y)
    codes = model.transform(X.iloc[5:9, ::-1])
    assert list(model.feature_names_in_) == list(X.columns)
    assert list(codes.columns) == list(model.get_feature_names_out())
    pd.testing.assert_frame_equal(codes, pickle.loads(pickle.dumps(model)).transform(X.iloc[5:9]))
    assert model.transform(X, layer=0).shape == (150, model.hidden_layer_sizes_[0])


@pytest.mark.parametrize("make", ["stacked", "classifier", "regressor"], indirect=True)
def test_any_layers_codes_can_be_a_data_frame(make, table):
    frame = pd.DataFrame(table[0], index=np.arange(301) + 7).add_prefix("x")
    model = make().fit(frame, table[1])
    plain = model.transform(frame, layer=0)
    first = model.set_output(transform="pandas").transform(frame, layer=0)
    np.testing.assert_array_equal(first, plain)
    assert first.index.equals(frame.index)
    assert first.columns[-1].endswith("7")
    assert list(model.transform(frame)) == list(model.get_feature_names_out())
