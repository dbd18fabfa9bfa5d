import json
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import saestack


@pytest.mark.parametrize("shape", [(40, 50, 16), (125, 16, 16)])
def test_a_dictionary_reads_sequences_and_first_tokens_flatter_no_score(shape, tmp_path):
    rng = np.random.default_rng(0)
    tokens = rng.normal(size=shape)
    tokens[:, 0] += 40 * rng.normal(size=16)
    np.save(tmp_path / "a.npy", tokens)
    model = saestack.fit(tmp_path / "a.npy", k=2, selection="batch", nested=(4, 16), n_epochs=4)
    assert (model.n_features_in_, model.n_components_) == (16, 16)
    (baseline,) = model.evaluation_.baselines.values()
    assert 0.05 < baseline["variance_explained"] < model.evaluation_.score < 0.6


def test_a_model_with_thresholds_encodes_and_exports(run, refuse):
    np.save("a.npy", tokens := np.random.default_rng(0).normal(size=(10, 30, 8)))
    run("fit a.npy --top-k 2 --selection batch --nested 4,16 -o m.safetensors")
    run("encode m.safetensors a.npy -o codes.npz")
    expected = saestack.load("m.safetensors").transform(tokens).toarray()
    np.testing.assert_allclose(sparse.load_npz("codes.npz").toarray(), expected, atol=1e-5)
    run("export m.safetensors -o sae --format saelens --model-name gpt2 --hook-name hook_embed")
    names = json.loads(Path("sae/cfg.json").read_text())["metadata"]
    assert (names["model_name"], names["hook_name"]) == ("gpt2", "hook_embed")
    assert "saelens only" in refuse("export m.safetensors -o m.npz --model-name gpt2")
    assert "Write .npz or .mat" in refuse("encode m.safetensors a.npy --active -o codes.csv")
