import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def repeatable():
    """An estimator with no random_state draws its seed from NumPy's global generator."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets named by SAESTACK_DATA."""
    folder = os.environ.get("SAESTACK_DATA")
    if not folder:
        pytest.skip("set SAESTACK_DATA to the folder of public data sets")
    return Path(folder)
