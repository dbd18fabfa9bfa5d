import dataclasses
import io
import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from saestack import SparseAutoencoder, load, save
from saestack.data import ColumnEncoder
from saestack.data.inputs import Encoded
from saestack.errors import ParameterError

N = 60


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "sample": [f"s{i}" for i in range(N)],
            "flow": rng.normal(size=N).round(4),
            "colour": rng.choice(["red", "green", "None"], N),
            "open": rng.random(N) > 0.5,
            "born": pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(0, 99, N), unit="D"),
        }
    )


def test_mixed_table_round_trips(table):
    encoder = ColumnEncoder.learn(table)
    assert encoder.feature_names == [
        *["flow", "colour=None", "colour=green", "colour=red", "open", "born"]
    ]
    assert encoder.indicator_mask.tolist() == [False, True, True, True, False, False]
    assert not encoder.is_passthrough
    assert "left out as IDs: 'sample'" in encoder.describe()
    matrix = encoder.encode(table)
    assert_array_equal(matrix[:, 1:4], pd.get_dummies(table["colour"]))
    assert matrix[0, 5] == table["born"][0].timestamp()
    decoded = encoder.decode(matrix)
    pd.testing.assert_frame_equal(decoded, table.drop(columns="sample"), check_dtype=False)


def test_features_survive_csv_reordering_and_single_rows(table):
    encoder = ColumnEncoder.learn(table)
    expected = encoder.encode(table)
    text = table.iloc[:, :0:-1].assign(extra="x").to_csv(index=False)
    for options in [{}, {"dtype": str}]:
        later = pd.read_csv(io.StringIO(text), **options)
        assert_array_equal(encoder.encode(later), expected)
    assert_array_equal(encoder.encode(table.iloc[[7]]), expected[[7]])
    assert_array_equal(encoder.encode(table.convert_dtypes()), expected)
    assert encoder.encode(table.iloc[:0]).shape == (0, 6)


def test_fields_are_plain_data(table):
    fields = dataclasses.asdict(ColumnEncoder.learn(table))
    fill_values = fields.pop("fill_values")
    copy = ColumnEncoder(**json.loads(json.dumps(fields)), fill_values=fill_values)
    assert_array_equal(copy.encode(table), ColumnEncoder.learn(table).encode(table))


def test_gaps_take_the_training_median_and_leave_the_frame_alone():
    frame = pd.DataFrame({"a": [1.0, np.nan, 3, 10], "b": ["1", "?", " 2 ", "6"], "c": np.nan})
    encoder = ColumnEncoder.learn(frame)
    assert encoder.encode(frame)[1].tolist() == [3, 2]
    assert (encoder.n_filled, encoder.empty_columns) == (2, ["c"])
    assert np.isnan(frame["a"][1])
    assert encoder.encode(pd.DataFrame({"a": [None], "b": [np.nan]})).tolist() == [[3, 2]]


def test_wholly_empty_later_columns(table):
    encoder = ColumnEncoder.learn(table)
    row = encoder.encode(pd.DataFrame(np.nan, index=[0], columns=table.columns))[0]
    assert row[0] == table["flow"].median()
    assert row[5] == table["born"].median().timestamp()


def test_categories_match_when_parsed_as_numbers_and_unseen_ones_pass():
    encoder = ColumnEncoder.learn(pd.DataFrame({"grade": ["01", "2", "A", "B", "C", "A"]}))
    matrix = encoder.encode(pd.DataFrame({"grade": [2.0, 1.0, 9.0, np.nan]}))
    assert_array_equal(matrix, np.vstack([np.eye(5)[[1, 0]], np.zeros((2, 5))]))


def test_every_repeating_label_has_an_indicator_and_the_rest_share_one():
    frame = pd.DataFrame({"city": [f"c{i % 500}" for i in range(2000)] + ["Bern", "Chur", None]})
    encoder = ColumnEncoder.learn(frame)
    assert len(encoder.feature_names) == 501
    assert "Bern" not in repr(encoder)
    later = pd.DataFrame({"city": ["c499", "bern", "Zug", None]})
    matrix = encoder.encode(later)
    assert matrix.sum(axis=1).tolist() == [1, 1, 0, 0]
    assert encoder.decode(matrix[:2])["city"].tolist() == ["c499", "(other)"]
    assert np.isnan(encoder.encode(later, fill=False)).mean(axis=1).tolist() == [0, 0, 0, 1]


def test_rare_labels_and_markers_are_saved_with_a_model(tmp_path):
    frame = pd.DataFrame({"city": [f"c{i % 150}" for i in range(280)], "x": [1.5, -9] * 140})
    columns = ColumnEncoder.learn(frame, missing=[-9])
    model = SparseAutoencoder(2, max_iter=2).fit(Encoded(columns.matrix(frame), columns))
    save(model, tmp_path / "m.safetensors")
    assert_array_equal(
        load(tmp_path / "m.safetensors").columns_.encode(frame), columns.encode(frame)
    )
    assert "city=(other)" in columns.feature_names


def test_thousands_of_labels_take_little_memory():
    towns = np.random.default_rng(0).integers(3000, size=30_000)
    frame = pd.DataFrame({"x": towns / 7, "town": [f"T{town}" for town in towns]})
    tracemalloc.start()
    encoder = ColumnEncoder.learn(frame)
    matrix = encoder.matrix(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert matrix.shape[1] > 2900
    assert peak < 20e6
    assert_array_equal(matrix[5:9], encoder.encode(frame[5:9]))


def test_markers_are_gaps_in_later_tables_too():
    frame = pd.DataFrame({"a": [1, -200, 3], "b": ["2", "lost", "4"], "c": ["x", "x", "lost"]})
    encoder = ColumnEncoder.learn(frame, missing=[-200, "lost"])
    assert encoder.feature_names == ["a", "b", "c=", "c=x"]
    later = pd.DataFrame({"a": [-200.0, 5], "b": ["-200", "lost"], "c": ["lost", "x"]})
    assert encoder.encode(later).tolist() == [[2, 3, 1, 0], [5, 3, 0, 1]]
    assert encoder.empty_rows(later).tolist() == [True, False]


def test_any_role_can_be_given(table):
    table = table.assign(zip=[10, 20, np.nan] * 20, n=range(N), on="01/02/2024")
    roles = {"zip": "category", "n": "number", "flow": "id", "on": "%d/%m/%Y"}
    encoder = ColumnEncoder.learn(table, roles)
    assert encoder.feature_names[-5:] == ["zip=", "zip=10", "zip=20", "n", "on"]
    assert encoder.id_columns == ["sample", "flow"]
    assert encoder.encode(table)[0, -1] == pd.Timestamp("2024-02-01").timestamp()
    for wrong in {"zap": "id"}, {"zip": "label"}:
        with pytest.raises(ParameterError, match=r"'z[ai]p'") as caught:
            ColumnEncoder.learn(table, wrong)
        assert caught.value.parameter == "roles"


@pytest.mark.parametrize(
    "values",
    [
        [f"{['PC', 'B/7'][i % 2]} {i}" if i % 4 == 0 else str(300 + i % 25) for i in range(N)],
        [f"S{i % 11}" for i in range(N)],
        [f"Store {i % 30}" for i in range(N)],
        [f"{i % 20:02}h" for i in range(N)],
        ["2", "4", "5more"] * 20,
        ["NA", "EU", "AS"] * 20,
    ],
)
def test_codes_and_scales_are_categories(values):
    encoder = ColumnEncoder.learn(pd.DataFrame({"store_id": values}))
    assert encoder.categories == {"store_id": sorted(set(values))}


def test_any_kind_of_space_is_a_space():
    encoder = ColumnEncoder.learn(pd.DataFrame({"site": ["Lake side", "Lake  side", "Hill"]}))
    assert encoder.encode(pd.DataFrame({"site": ["Lake\xa0side"]})).tolist() == [[0, 1]]


@pytest.mark.parametrize("word", ["oops", "1,5", "inf", np.inf])
def test_a_stray_cell_is_named(table, word):
    bad = table.astype({"flow": object})
    bad.loc[17, "flow"] = word
    for call in [ColumnEncoder.learn, ColumnEncoder.learn(table).encode]:
        with pytest.raises(ValueError, match=rf"'flow' has '{word}' in data row 18"):
            call(bad)


@pytest.mark.parametrize(
    ("typed", "step"),
    [
        ("${:,.2f}".format, 40.25),
        ("${:,.0f}".format, 1000),
        (lambda value: f"-£{-value:,.1f}", -40.5),
        ("{:.1f} kg".format, 0.5),
        ("{:.3f}kg".format, 1.125),
        ("{:,.0f} km/h".format, 50),
        ("{:.1f} °C".format, -0.5),
        ("{:.0f} m²".format, 3),
        (lambda value: f"{value:,.2f} €".translate({44: ".", 46: ","}), 40.25),
        (lambda value: f"{value:,.0f} €".replace(",", "."), 50),
        ("{:.0%}".format, 0.01),
        ("{:.2f} miles".format, 0.25),
        ("{:.2f} m3/h".format, 0.25),
        ("USD {:.0f}".format, 7),
        ("kr {:.0f}".format, 7),
        ("T={:.1f}".format, -0.5),
        ("Age {:.0f}".format, 2),
        ("Depth {:.0f} m".format, 7),
        ("CO2 {:.1f} ppm".format, 0.5),
        ("{:.0f}GB".format, 8),
        (lambda value: f"{value:.0f} day{'s' * bool(value < -2)}", -2),
        ("{:,.1f}".format, 100.5),
    ],
)
def test_numbers_are_read_without_their_unit(typed, step):
    values = step * np.arange(1, N + 1)
    frame = pd.DataFrame({"x": [*map(typed, values), None]})
    encoder = ColumnEncoder.learn(frame)
    expected = [*values, np.median(values)]
    np.testing.assert_allclose(encoder.encode(frame).ravel(), expected)
    np.testing.assert_allclose(encoder.encode(frame[-2:-1]).ravel(), values[-1])
    np.testing.assert_allclose(encoder.encode(pd.DataFrame({"x": values})).ravel(), values)


def test_another_unit_is_refused_and_never_dropped_as_an_id():
    kilos = pd.DataFrame({"mass": [f"{i}.5 kg" for i in range(N)]})
    with pytest.raises(ValueError, match=r"'mass' has '3 lb'.*such as '1\.5 kg'"):
        ColumnEncoder.learn(kilos).encode(pd.DataFrame({"mass": ["3 lb"]}))
    with pytest.raises(ValueError, match=r"'mass' has '0\.5 kg'"):
        ColumnEncoder.learn(pd.concat([kilos, kilos.replace("kg", "g", regex=True)]))
    with pytest.raises(ValueError, match="decimals or thousands"):
        ColumnEncoder.learn(pd.DataFrame({"mass": [f"{i + 1},250 kg" for i in range(N)]}))


@pytest.mark.parametrize("form", ["({}.5)", "{}.5-", "<{}.5", "{}.5 ± 0.1"])
@pytest.mark.parametrize("n_plain", [10, 50])
def test_decorated_numbers_beside_plain_ones_are_never_dropped_as_ids(form, n_plain):
    values = [("{}.5" if i < n_plain else form).format(i) for i in range(N)]
    frame = pd.DataFrame({"x": values, "y": 1.5})
    if "±" in form and n_plain == 10:
        assert ColumnEncoder.learn(frame).encode(frame)[-1, 0] == N - 0.5
    else:
        with pytest.raises(ValueError, match="'x' has"):
            ColumnEncoder.learn(frame)


def test_a_bare_number_is_read_as_its_neighbours_are_unless_they_are_percentages():
    euros = pd.DataFrame({"x": ["1.250", *(f"{i},50 €" for i in range(N))]})
    assert ColumnEncoder.learn(euros).encode(euros)[0, 0] == 1250
    with pytest.raises(ValueError, match="'x' has '35'"):
        ColumnEncoder.learn(pd.DataFrame({"x": ["35", *(f"{i}%" for i in range(N))]}))


def test_doses_are_numbers_and_numbered_names_are_ids():
    wells = [f"{i // 2}{'ab'[i % 2]}" for i in range(N)]
    encoder = ColumnEncoder.learn(pd.DataFrame({"well": wells, "dose": ["5 mg", "9 mg"] * 30}))
    assert encoder.feature_names == ["dose"]


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("n", np.arange(N), True),
        ("n", np.random.default_rng(0).permutation(75)[:N], True),
        ("PatientID", np.arange(N) // 2 + 900, False),
        ("code", [f"{i:03}" for i in range(N)], True),
        ("time", pd.date_range("2024", periods=N, freq="min"), False),
        ("time", pd.date_range("2024", periods=N, freq="min").astype(str), False),
        ("who", [f"Patient {i + 101}" for i in range(N)], True),
        ("order", 123456789012345001 + np.arange(N) ** 2, True),
        ("Unnamed: 0", np.arange(N) ** 2, True),
        ("ID (mm)", np.arange(N) * 7, False),
        ("born", pd.Timestamp("1950") + pd.to_timedelta(np.arange(N) ** 2, "D"), False),
        ("sales_to_date", np.arange(N) * 1.5, False),
        ("update", np.arange(N) / 480, False),
        ("year", np.arange(N) + 1950, False),
        ("n", np.arange(N, dtype=float), True),
        ("acid", np.arange(N) * 7, False),
        ("HUMID", np.arange(N) * 7, False),
        ("air quality index", np.arange(N) * 7, False),
        ("pipe_ID", np.linspace(1, 2, N), False),
        ("type_id", np.arange(N) % 3, False),
    ],
)
def test_ids_are_told_from_measurements(name, values, is_id):
    encoder = ColumnEncoder.learn(pd.DataFrame({"x": 0.5, name: values}))
    assert encoder.id_columns == [name] * is_id


def test_numbers_keep_their_precision_and_memory():
    frame = pd.DataFrame(np.random.default_rng(0).random((5, 3), dtype=np.float32))
    encoder = ColumnEncoder.learn(frame)
    assert encoder.is_passthrough
    assert np.shares_memory(encoder.encode(frame), frame.to_numpy())
    assert encoder.encode(frame.astype(np.uint8)).dtype == np.float32
    frame[1] = np.arange(5, dtype=np.int32) + 1_700_000_001
    assert_array_equal(encoder.encode(frame)[:, 1], frame[1])


def test_bad_tables_are_refused(table):
    with pytest.raises(ValueError, match="lacks the column 'flow'"):
        ColumnEncoder.learn(table).encode(table.drop(columns="flow"))
    with pytest.raises(ValueError, match="named 'flow'"):
        ColumnEncoder.learn(table[["flow", "flow"]])
    with pytest.raises(ValueError, match="No column is left"):
        ColumnEncoder.learn(table[["sample"]])
    with pytest.raises(ValueError, match="0 rows"):
        ColumnEncoder.learn(table.iloc[:0])


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d %b %Y",
        "%Y/%m/%d",
        "%d-%b-%y",
        "%m/%d/%y",
        "%a %b %d %Y",
    ],
)
def test_dates_keep_the_form_that_training_showed(table, form):
    typed = table.assign(born=table["born"].dt.strftime(form))
    encoder, expected = ColumnEncoder.learn(typed), ColumnEncoder.learn(table).encode(table)
    doubtful = (table["born"].dt.day <= 12).to_numpy()
    assert_array_equal(encoder.encode(typed[doubtful]), expected[doubtful])
    assert_array_equal(encoder.encode(table), expected)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%B %d, %Y", "%d-%b-%y", "%Y.%m.%d"])
def test_later_dates_may_have_any_form_that_leaves_no_doubt(table, form):
    encoder = ColumnEncoder.learn(table.assign(born=table["born"].dt.strftime("%m/%d/%Y")))
    later = table.assign(born=table["born"].dt.strftime(form))
    assert_array_equal(encoder.encode(later), encoder.encode(table))


def test_durations_are_seconds():
    spans = pd.Series(pd.to_timedelta([3723, 90_000, 59], "s"))
    for values in spans, spans.astype(str), ["1:02:03", "25:00:00", "0:59.0"]:
        frame = pd.DataFrame({"took": values})
        assert ColumnEncoder.learn(frame).encode(frame).ravel().tolist() == [3723, 90_000, 59]


@pytest.mark.parametrize(
    "values",
    [
        ["5h 18m", "45m", "2d 1h"],
        ["5 hours, 18 min", "45 min", "2 days 1 hour"],
        ["PT5H18M", "PT45M", "P2DT1H"],
    ],
)
def test_durations_in_words_are_seconds(values):
    frame = pd.DataFrame({"took": values})
    encoder = ColumnEncoder.learn(frame)
    assert encoder.encode(frame).ravel().tolist() == [19_080, 2700, 176_400]
    assert encoder.encode(frame[1:2]).item() == 2700


@pytest.mark.parametrize("form", ["%Y-%m", "%m/%Y", "%b %Y", "%B %Y", "%d%b%Y"])
def test_months_are_dates_and_seasons_are_not(form):
    months = pd.date_range("2021-02", periods=30, freq="MS")
    frame = pd.DataFrame({"on": months.strftime(form), "season": ["2011-12", "2012-13"] * 15})
    encoder = ColumnEncoder.learn(frame)
    assert encoder.encode(frame)[:, 0].tolist() == [month.timestamp() for month in months]
    assert list(encoder.categories) == ["season"]


def test_a_row_of_marks_is_empty_unless_one_is_a_label():
    encoder = ColumnEncoder.learn(pd.DataFrame({"x": [1.5, 2.5], "region": ["NA", "EU"]}))
    later = pd.DataFrame({"x": ["?", "", "NA", "1"], "region": ["?", "", "NA", ""]})
    assert encoder.empty_rows(later).tolist() == [True, True, False, False]


def test_dates_that_could_be_read_either_way_are_refused():
    with pytest.raises(ValueError, match="'01/02/2024' could have the day or the month first"):
        ColumnEncoder.learn(pd.DataFrame({"on": ["01/02/2024", "03/01/2024"]}))


def test_names_match_in_another_case(table):
    encoder = ColumnEncoder.learn(table)
    assert_array_equal(encoder.encode(table.rename(columns=str.upper)), encoder.encode(table))
    spectra = ColumnEncoder.learn(pd.DataFrame({"1100": [0.5], "1102": [0.25]}))
    assert spectra.encode(pd.DataFrame({"1102.0": [2], "1100.0": [1]})).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("cells", "categories"),
    [
        (["tcp", "tcp", "TCP", "udp"], ["tcp", "udp"]),
        (["Aa", "AA", "aa", "aa"], ["AA", "Aa", "aa"]),
        (["AABB", "aabb", "AaBB", "AaBB"], ["AABB", "AaBB", "aabb"]),
    ],
)
def test_letter_case_parts_codes_but_not_words(cells, categories):
    frame = pd.DataFrame({"kind": cells})
    encoder = ColumnEncoder.learn(frame)
    assert encoder.categories == {"kind": categories}
    assert (encoder.encode(frame).sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["<LOD"] * 70 + [f"0.{number}" for number in range(11, 41)], "has '<LOD' in data row 1"),
        ([str([number / 7] * 20) for number in range(100)], "holds lists"),
    ],
)
def test_measurements_are_refused_and_never_taken_for_categories_or_ids(cells, message):
    with pytest.raises(ValueError, match=message):
        ColumnEncoder.learn(pd.DataFrame({"flow": 1.5, "level": cells}))


def test_short_words_in_any_case_are_one_category():
    frame = pd.DataFrame({"answer": ["Yes", "No"] * 5 + ["yes", "no", "NO"]})
    assert ColumnEncoder.learn(frame).categories == {"answer": ["No", "Yes"]}


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("Patient", range(1001, 1301), True),
        ("Unnamed: 0.1", range(50, 80), True),
        ("year", range(1900, 2025), False),
    ],
)
def test_a_long_count_is_an_id_wherever_it_starts(name, values, is_id):
    frame = pd.DataFrame({name: values, "flow": 1.5})
    assert ColumnEncoder.learn(frame).id_columns == [name] * is_id


def test_a_date_that_has_lost_its_format_in_a_spreadsheet_is_that_date():
    typed = pd.DataFrame({"on": ["2023-03-09 00:00", "2024-01-31 18:00"]})
    expected, serial = (
        ColumnEncoder.learn(typed).encode(typed),
        pd.DataFrame({"on": [44994, 45322.75]}),
    )
    assert_array_equal(ColumnEncoder.learn(typed).encode(serial), expected)
    assert_array_equal(ColumnEncoder.learn(serial, {"on": "date"}).encode(serial), expected)
    with pytest.raises(ValueError, match="'on' has '2024'"):
        ColumnEncoder.learn(typed).encode(pd.DataFrame({"on": [2024]}))
