import numpy as np
import pandas as pd
import pytest
from PIL import Image

from saestack.data import read_table

N = 40
TRUTH = [f"class {number % 7}" for number in range(N)]
NAMES = [f"S{number:02}" for number in range(N)]


@pytest.fixture
def labels_of(tmp_path):
    def read(ids, labels, index=False):
        data = pd.DataFrame(ids).assign(flow=np.linspace(0, 1, N))
        data.to_csv(tmp_path / "x.csv", index=index)
        labels.reset_index(drop=True).to_csv(tmp_path / "y.csv", index=index)
        return read_table(tmp_path / "x.csv", labels=tmp_path / "y.csv", label_variable="y")

    return read


def shuffled(**columns):
    return pd.DataFrame(columns | {"y": TRUTH}).sample(frac=1, random_state=0)


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"id": NAMES}, {"id": NAMES}),
        ({"id": NAMES}, {"ID": [name.lower() for name in NAMES]}),
        ({"id": NAMES}, {"specimen": NAMES}),
        ({"id": range(100, 100 + N)}, {"sample_id": range(100, 100 + N)}),
        ({"site_id": [1, 2] * 20, "tube": NAMES}, {"site_id": [1, 2] * 20, "tube": NAMES}),
    ],
)
def test_labels_follow_their_ids(labels_of, ours, theirs, index):
    table = labels_of(ours, shuffled(**theirs), index)
    assert table.labels["y"].tolist() == TRUTH
    assert table.label_key == list(theirs)[-1]


def test_an_id_may_repeat_only_with_the_same_label(labels_of):
    labels = shuffled(id=NAMES)
    assert labels_of({"id": NAMES}, pd.concat([labels, labels[:3]])).labels["y"].tolist() == TRUTH
    with pytest.raises(ValueError, match="twice, with different labels"):
        labels_of({"id": NAMES}, pd.concat([labels, labels[:1].assign(y="other")]))


def test_ids_that_match_none_are_refused(labels_of):
    with pytest.raises(ValueError, match="no 'id' in it is among the data's"):
        labels_of({"id": NAMES}, shuffled(id=range(N)))


def test_a_rank_is_not_taken_for_an_id(labels_of):
    labels = pd.DataFrame({"rank": np.random.default_rng(0).permutation(N), "y": TRUTH})
    with pytest.raises(ValueError, match="'rank' could be a target"):
        labels_of({"id": range(N)}, labels)
    assert labels_of({"id": range(N)}, labels.assign(id=range(N))).labels["y"].tolist() == TRUTH


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"id": range(1, N + 1)}, {"row": range(N)}),
        ({"id": NAMES}, {}),
        ({"patient_id": np.repeat(NAMES[:20], 2)}, {"patient_id": np.repeat(NAMES[:20], 2)}),
    ],
)
@pytest.mark.parametrize("index", [False, True])
def test_other_labels_are_taken_in_order(labels_of, ours, theirs, index):
    table = labels_of(ours, pd.DataFrame(theirs | {"y": TRUTH}), index)
    assert table.labels["y"].tolist() == TRUTH


@pytest.mark.parametrize("form", ["{}.png", "{}", "train/{}.PNG", None])
def test_pictures_get_their_own_labels(tmp_path, form):
    (tmp_path / "pictures").mkdir()
    for number in range(N):
        Image.new("L", (2, 2), number).save(tmp_path / "pictures" / f"{number}.png")
    labels = pd.DataFrame({"level": range(N)})
    if form:
        labels.insert(0, "file", [form.format(number) for number in range(N)])
    labels.to_csv(tmp_path / "y.csv", index=False)
    if form is None:
        with pytest.raises(ValueError, match=r"'10\.png' could come before or after '2\.png'"):
            read_table(tmp_path / "pictures", labels=tmp_path / "y.csv")
    else:
        table = read_table(tmp_path / "pictures", labels=tmp_path / "y.csv")
        np.testing.assert_allclose(table.labels["level"], table.frame["0"], atol=1e-4)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("Unnamed: 0", "barcode"), ("cell_id", "Unnamed: 0"), ("index", "cell")]
)
def test_a_saved_index_of_text_names_its_rows(labels_of, ours, theirs):
    assert labels_of({ours: NAMES}, shuffled(**{theirs: NAMES})).labels["y"].tolist() == TRUTH
