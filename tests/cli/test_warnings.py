import numpy as np
import pandas as pd
import pytest

from saestack import load

QUICK = "--layers 8 --max-iter 20 --holdout 0.2 -o m.safetensors"


@pytest.mark.parametrize("command", ["predict", "evaluate"])
@pytest.mark.parametrize(
    ("change", "warning"),
    [({"site": "N"}, "never saw, such as 'N'"), ({"heat": np.nan}, "no values of 'heat'")],
)
def test_a_column_that_has_become_useless_is_named(command, change, warning, plant, run):
    run(f"fit plant.csv --target state {QUICK}")
    assert run(f"{command} m.safetensors plant.csv").err == ""
    plant.assign(**change).to_csv("later.csv", index=False)
    assert warning in run(f"{command} m.safetensors later.csv").err


@pytest.mark.parametrize(
    ("target", "value", "warning"),
    [("output", 1e5, "target 100000 is so far"), ("state", "?", "See --unlabeled-label")],
)
def test_a_slip_among_the_targets_is_named(target, value, warning, plant, run):
    plant.loc[7, target] = value
    plant.to_csv("plant.csv", index=False)
    assert warning in run(f"fit plant.csv --target {target} {QUICK}").err


def test_a_doubtful_normal_label_is_named(plant, run):
    plant.assign(is_ok=plant["flow"] < 1).to_csv("plant.csv", index=False)
    assert "Few rows are labelled '0'" in run(f"fit plant.csv -t is_ok --task outliers {QUICK}").err
    evaluated = run("evaluate m.safetensors plant.csv --target state")
    assert "No row is labelled '0'" in evaluated.err


def test_copied_rows_dont_flatter_the_score(run):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 9))).add_prefix("x")
    pd.concat([noise] * 3).to_csv("thrice.csv", index=False)
    assert (
        "200 rows repeat others"
        in run("fit thrice.csv --target x0 --holdout 0.2 -o m.safetensors").err
    )
    assert load("m.safetensors").evaluation_.score < 0.2
