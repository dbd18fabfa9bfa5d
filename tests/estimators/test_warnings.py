import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import saestack
from saestack import errors

pytestmark = pytest.mark.filterwarnings("error::saestack.errors.DataWarning")


def table(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "flow": rng.normal(5, 1, n_rows),
            "tilt": rng.normal(size=n_rows),
            "count": np.where(rng.random(n_rows) < 0.5, 0, rng.lognormal(7, 1, n_rows).round()),
            "seldom": np.where(rng.random(n_rows) < 0.9, np.nan, rng.random(n_rows)),
            "site": rng.choice(["north", "south"], n_rows),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("warnings") / "model.safetensors"
    saestack.save(saestack.SparseAutoencoder(2, max_iter=1).fit(table(0)), path)
    return saestack.load(path)


def test_training_rows_and_their_like_get_no_warning(model):
    for rows in [table(0), table(1), table(0).sort_values("count"), table(0).sort_values("tilt")]:
        for size in (400, 20):
            codes = [model.transform(rows[start : start + size]) for start in range(0, 400, size)]
            assert len(np.concatenate(codes)) == 400


@pytest.mark.parametrize("name", ["flow", "tilt", "count"])
@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_other_units_are_named_wherever_they_start(name, factor, model):
    later = table(1, 30_000)
    later.loc[10_000 if factor < 1 else 29_500 :, name] *= factor
    with pytest.warns(errors.RangeWarning) as caught:
        model.transform(later)
    assert (caught[0].message.columns, caught[0].filename) == ((name,), __file__)


def test_one_row_is_enough_for_a_wild_value_or_a_new_label(model):
    with pytest.warns(errors.RangeWarning, match="'flow'"):
        model.transform(table(1, 1).assign(flow=0.005))
    with pytest.warns(errors.UnseenLabelWarning, match="'site' .* such as 'east'"):
        model.transform(table(1, 1).assign(site="east"))


def test_new_labels_in_many_columns_make_one_warning():
    bases = pd.DataFrame(np.random.default_rng(0).choice([*"ACGT"], (80, 9))).add_prefix("p")
    model = saestack.SparseAutoencoder(2, max_iter=1).fit(bases)
    with pytest.warns(errors.UnseenLabelWarning, match="'p0' .* 'N'.* 'p1'") as caught:
        model.transform(bases.replace("T", "N"))
    assert [each.message.columns for each in caught] == [tuple(bases)]


def test_a_column_that_has_gone_empty_is_named(model):
    with pytest.warns(errors.EmptyColumnWarning, match="no values of 'flow',"):
        model.transform(table(1).assign(flow=np.nan, seldom=np.nan))


def test_every_batch_of_partial_fit_is_familiar_and_detectors_expect_anything():
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = saestack.SparseAutoencoder(2, max_iter=1).partial_fit(X).partial_fit(500 + X)
    assert model.transform(np.vstack([X, 500 + X])).shape == (400, 2)
    detector = saestack.AutoencoderOutlierDetector(2, max_iter=1).fit(X)
    assert (detector.predict(500 + X) == -1).all()


def test_a_column_that_is_left_out_is_named():
    rows = table(0).assign(row_id=range(400), ticket=[f"T-{n}-{n % 7}" for n in range(400)])
    with pytest.warns(errors.LeftOutWarning) as caught:
        saestack.SparseAutoencoder(2, max_iter=1).fit(rows)
    assert caught[0].message.columns == ("ticket",)


@pytest.mark.parametrize("period", [5, 24, 128])
def test_a_cycle_in_the_rows_misleads_no_sample(period):
    X = np.random.default_rng(0).normal(size=(200 * period, 3))
    X[::period] *= 1000
    assert saestack.SparseAutoencoder(2, max_iter=1).fit(X).transform(X).shape == (len(X), 2)


def test_every_chunk_of_a_streamed_file_is_looked_at(model, tmp_path):
    pytest.importorskip("pyarrow")
    later = table(1, 1000)
    later.loc[950, ["flow", "site"]] = 5000, "east"
    later.to_parquet(tmp_path / "later.parquet", row_group_size=100)
    with pytest.warns(errors.DataWarning) as caught:
        model.transform(tmp_path / "later.parquet")
    assert {each.message.columns for each in caught} == {("flow",), ("site",)}


@pytest.mark.parametrize("unit", [1, 1 / 255])
def test_a_zero_is_no_sign_of_other_units_unless_it_is_far_from_the_rest(unit):
    X = np.random.default_rng(0).integers([1, 2, 1000], [6, 256, 1010], (200, 3)) * unit
    model = saestack.SparseAutoencoder(2, max_iter=1).fit(X)
    assert model.transform(X * [0, -0.1, 1]).shape == model.transform(X * [1, 0, 1]).shape
    with pytest.warns(errors.RangeWarning, match="column '2' "):
        model.transform(X * [1, 1, 0])


@pytest.mark.parametrize("factor", [1e3, 1e-3])
def test_sparse_rows_in_other_units_get_a_warning(factor):
    X, later = (sparse.random_array((200, 30), density=d, rng=0).tocsr() for d in (0.02, 0.3))
    model = saestack.SparseAutoencoder(2, max_iter=1).fit(X)
    assert model.transform(later).shape == model.transform(X).shape
    with pytest.warns(errors.RangeWarning):
        model.transform(later * factor)


def test_a_sparse_column_of_small_values_is_familiar():
    X = np.column_stack([np.ones((60, 30)), np.zeros((60, 60)), np.linspace(1e-5, 1e-4, 60)])
    model = saestack.SparseAutoencoder(2, max_iter=1).fit(X := sparse.csr_array(X))
    assert model.transform(X).shape == (60, 2)
