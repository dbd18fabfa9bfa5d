"""The command on public data, in the files as they are distributed."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_digits

from saestack import load

# One narrow layer and few iterations: these tests are about the files, not the best scores.
QUICK = ["--layers", "32", "--max-iter", "20", "-o", "m.safetensors"]
PINES = "--labels Indian_pines_gt.npy --unlabeled-label 0"
TABLES = [
    ("Dry_Bean_Dataset.xlsx", "--target Class", 13_611, 16, "accuracy", 0.88),
    ("winequality-red.csv", "--target quality", 1599, 11, "accuracy", 0.5),
    ("Isolet.mat", "--target Y", 1560, 617, "accuracy", 0.8),
    ("Prostate-GE.mat", "--target Y", 102, 5966, "accuracy", 0.7),
    ("Indian_pines_corrected.npy", PINES, 145 * 145, 200, "accuracy", 0.6),
    ("Data_Cortex_Nuclear.xls", "--target class", 1080, 83, "accuracy", 0.9),
    ("debutanizer_data.txt", "--target 7 --split random", 2394, 7, "r2", 0.2),
    ("corn.mat", "--target Y", 80, 700, "r2", 0.3),
    ("cardio.mat", "--target y --task outliers", 1831, 21, "roc_auc", 0.85),
    ("arrhythmia.mat", "--target y --task outliers", 452, 274, "roc_auc", 0.7),
    ("smtp.mat", "--target y --task outliers", 95_156, 3, "roc_auc", 0.7),
]


@pytest.mark.parametrize(
    ("name", "options", "n_rows", "n_features", "metric", "least"),
    TABLES,
    ids=[table[0] for table in TABLES],
)
def test_table(name, options, n_rows, n_features, metric, least, data_dir, run):
    if name == "smtp.mat":
        pytest.importorskip("h5py")
    path = data_dir / "tables" / name
    words = [path.with_name(word) if word.endswith(".npy") else word for word in options.split()]
    fit = run("fit", path, *words, *QUICK)
    assert ("give the target away" in fit.err) == name.startswith("Data_Cortex")
    assert "gives the target away" not in fit.err
    model = load("m.safetensors")
    assert len(model.columns_.feature_names) == n_features
    assert model.evaluation_.metric == metric
    assert model.evaluation_.score > least
    assert len(run("predict m.safetensors", path).table) == n_rows
    labels = words[:2] if "--labels" in words else []
    assert json.loads(run("evaluate m.safetensors --json", path, *labels).out)[metric] > least


def test_kdd_with_unseen_categories_and_labels(data_dir, run):
    train, test = (data_dir / "tables" / f"KDD{name}.txt" for name in ["Train+_20Percent", "Test+"])
    run("fit", train, "--target", 41, "--drop", 42, "--holdout", 0, *QUICK)
    result = run("evaluate", "m.safetensors", test, "--json")
    assert json.loads(result.out)["accuracy"] > 0.6
    assert "never saw" in result.err


def test_a_plant_fault_is_found_from_a_transposed_file(data_dir, run):
    folder = data_dir / "tennessee_eastman"
    run("fit", folder / "d00.dat", "--transpose", "--task", "outliers", "--window", 2, *QUICK)
    flags = run("predict", "m.safetensors", folder / "d01_te.dat").table["outlier"]
    assert len(flags) == 960
    assert flags[:160].mean() < 0.3
    assert flags[170:].mean() > 0.95


def test_mnist_idx_files(data_dir, run):
    def files(part):
        images, labels = (f"{part}-{kind}-ubyte.gz" for kind in ["images-idx3", "labels-idx1"])
        return data_dir / "mnist" / images, "--labels", data_dir / "mnist" / labels

    run("fit", *files("t10k"), "--holdout", 0, *QUICK)
    assert load("m.safetensors").image_shape_ == (28, 28)
    scores = json.loads(run("evaluate", "m.safetensors", *files("train"), "--json").out)
    assert scores["accuracy"] > 0.88
    assert scores["n_rows"] == 60_000


def test_a_folder_of_pictures(run):
    digits = load_digits(n_class=3)
    for number, (image, digit) in enumerate(zip(digits.images[:180], digits.target, strict=False)):
        picture = Image.fromarray((image * 15).astype(np.uint8))
        folder = Path("train" if number < 150 else "test", ["zero", "one", "two"][digit])
        folder.mkdir(parents=True, exist_ok=True)
        (picture if number < 150 else picture.resize((24, 24))).save(folder / f"{number}.png")
    assert "150 images of 8 × 8" in run("fit", "train", *QUICK).out
    table = run("predict m.safetensors test").table
    assert list(table) == ["image_id", "prediction"]
    accuracy = (table["image_id"].str.split("/").str[0] == table["prediction"]).mean()
    assert json.loads(run("evaluate m.safetensors test --json").out)["accuracy"] == accuracy > 0.8
    assert set(load("m.safetensors").predict(digits.data * 15)) == {"zero", "one", "two"}
