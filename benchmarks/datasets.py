"""The public data sets in the folder that SAESTACK_DATA names, and the splits to report on."""

import os
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from scipy.io import loadmat
from scipy.sparse import csr_array, load_npz
from sklearn.model_selection import ShuffleSplit, StratifiedShuffleSplit

from saestack.data import load_mnist

FAULT_START = 160


def _path(name):
    if not os.environ.get("SAESTACK_DATA"):
        raise SystemExit("Set SAESTACK_DATA to the folder of public data sets.")
    return Path(os.environ["SAESTACK_DATA"], name)


def _matlab(name, target):
    variables = loadmat(_path(f"tables/{name}.mat"))
    return variables["X"].astype(float), variables[target].squeeze()


def _labelled(frame, label):
    return frame.drop(columns=label).to_numpy(float), np.unique(frame[label], False, True)[1]


def mnist(n_rows=None, name="mnist"):
    """X_train, y_train, X_test, y_test, with the first `n_rows` of the training images."""
    X, y, X_test, y_test = load_mnist(_path(name))
    return X[:n_rows], y[:n_rows], X_test, y_test


def sparse_matrix(name):
    return csr_array(load_npz(_path(f"sparse/{name}.npz"))), np.load(_path(f"sparse/{name}_y.npy"))


def dry_bean():
    frame = pd.read_excel(_path("tables/Dry_Bean_Dataset.xlsx"), engine="calamine")
    return _labelled(frame, "Class")


def red_wine():
    return _labelled(pd.read_csv(_path("tables/winequality-red.csv"), sep=";"), "quality")


def indian_pines():
    """The labelled pixels."""
    cube = np.load(_path("tables/Indian_pines_corrected.npy"))
    labels = np.load(_path("tables/Indian_pines_gt.npy"))
    return cube[labels > 0].astype(float), labels[labels > 0]


def debutanizer():
    table = np.loadtxt(_path("tables/debutanizer_data.txt"))
    return table[:, :-1], table[:, -1]


def gas_turbine():
    """Two years in order, the first of 7,411 rows. The last two columns are targets."""
    return pd.read_csv(_path("plant/gas_turbine.csv.gz")).to_numpy()


def table_files():
    return [path for kind in ("classify", "regress") for path in sorted(_path(kind).glob("*.gz"))]


def smtp():
    with h5py.File(_path("tables/smtp.mat")) as file:
        return file["X"][()].T, file["y"][()].ravel()


def plant(name):
    """One run of the Tennessee Eastman plant. Only the training run is stored transposed."""
    table = np.loadtxt(_path(f"tennessee_eastman/{name}.dat"))
    return table.T if name == "d00" else table


# Each function returns X and y.
CLASSIFICATION = {
    "dry bean": dry_bean,
    "red wine": red_wine,
    "isolet": lambda: _matlab("Isolet", "Y"),
    "prostate": lambda: _matlab("Prostate-GE", "Y"),
    "indian pines": indian_pines,
}
REGRESSION = {"debutanizer": debutanizer, "corn": lambda: _matlab("corn", "Y")}
OUTLIERS = {
    "cardio": lambda: _matlab("cardio", "y"),
    "arrhythmia": lambda: _matlab("arrhythmia", "y"),
}
NUMERIC = CLASSIFICATION | REGRESSION | OUTLIERS
NUMERIC |= {"smtp": smtp, "plant": lambda: (plant("d00"), None)}


def splits(X, y, *, stratified):
    """Five of X_train, y_train, X_test, y_test, each with a quarter of the rows held out."""
    splitter = StratifiedShuffleSplit if stratified else ShuffleSplit
    indices = splitter(5, test_size=0.25, random_state=0).split(X, y)
    return [(X[train], y[train], X[test], y[test]) for train, test in indices]


def draw_labelled(y, n_labels, seed, *, balanced):
    """A mask of about `n_labels` rows: as many of each class, or in proportion but at least one."""
    rng, is_labelled = np.random.default_rng(seed), np.zeros(len(y), bool)
    classes, counts = np.unique(y, return_counts=True)
    for label, count in zip(classes, counts, strict=True):
        size = n_labels // len(classes) if balanced else max(1, round(n_labels * count / len(y)))
        is_labelled[rng.choice(np.flatnonzero(y == label), size, replace=False)] = True
    return is_labelled
