"""The folder format, against SAELens's formulas. `benchmarks.topk_saelens` runs the package."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file

from saestack import SparseAutoencoder, TopKAutoencoder, load, save
from saestack.export.saelens import from_saelens, to_saelens

X = np.random.default_rng(0).standard_normal((200, 12)) * np.linspace(1, 3, 12) + 4
VERSION_5 = {"metadata": {}, "architecture": "standard", "activation_fn_str": "topk", "k": None}


def reference(config, tensors):
    W_enc, W_dec, b_enc, b_dec = (
        tensors[name].astype(float) for name in ("W_enc", "W_dec", "b_enc", "b_dec")
    )
    z = (X - b_dec * config.get("apply_b_dec_to_input", True)) @ W_enc + b_enc
    if config.get("rescale_acts_by_decoder_norm"):
        lengths = np.linalg.norm(W_dec, axis=1)
        z, W_dec = z * lengths, W_dec / lengths[:, None]
    is_kept = z >= np.sort(z)[:, [-3]]
    if config["architecture"] != "topk" and config.get("activation_fn_str") != "topk":
        bar = np.exp(tensors.get("log_threshold", -np.inf))
        is_kept = z > tensors.get("threshold", tensors.get("topk_threshold", bar))
    codes = np.where(is_kept, np.maximum(z, 0), 0)
    return codes, codes @ W_dec + b_dec


def assert_computes(model, config, tensors):
    codes, rebuilt = reference(config, tensors)
    assert_allclose(model.transform(X).toarray(), codes, atol=1e-5)
    assert_allclose(model.reconstruct(X), rebuilt, atol=1e-5)


def write(folder, config=(), tensors=(), dtype=np.float32):
    rng = np.random.default_rng(1)
    shapes = {"W_enc": (12, 40), "W_dec": (40, 12), "b_enc": 40, "b_dec": 12}
    weights = {name: rng.normal(0, 0.1, shape).astype(dtype) for name, shape in shapes.items()}
    weights = {name: part for name, part in (weights | dict(tensors)).items() if part is not None}
    settings = {"architecture": "topk", "d_in": 12, "d_sae": 40, "k": 3, "dtype": "float32"}
    settings |= {"metadata": {"sae_lens_version": "6.12.0"}} | dict(config)
    (folder / "cfg.json").write_text(json.dumps(settings))
    save_file(weights, folder / "sae_weights.safetensors")
    return settings, weights


def fitted(rows=X, **settings):
    return TopKAutoencoder(40, 3, n_epochs=5, random_state=0, **settings).fit(rows)


@pytest.mark.parametrize("scaling", ["auto", None, "standard", "minmax", "pca", "zca"])
def test_export_folds_the_scaling_in(scaling, tmp_path):
    model, folder = fitted(scaling=scaling), tmp_path / "sae"
    to_saelens(model, folder)
    config = json.loads((folder / "cfg.json").read_text())
    tensors = load_file(folder / "sae_weights.safetensors")
    assert sorted(path.name for path in folder.iterdir()) == ["cfg.json", "sae_weights.safetensors"]
    assert [config[key] for key in ("architecture", "d_in", "d_sae", "k")] == ["topk", 12, 40, 3]
    assert_computes(model, config, tensors)
    assert_computes(from_saelens(folder), config, tensors)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "config",
    [
        {},
        {"apply_b_dec_to_input": False},
        {"rescale_acts_by_decoder_norm": True},
        VERSION_5 | {"activation_fn_kwargs": {"k": 3}, "normalize_activations": False},
    ],
)
def test_import_computes_what_saelens_does(config, dtype, tmp_path):
    written = write(tmp_path, config, dtype=dtype)
    save(from_saelens(tmp_path), tmp_path / "model.safetensors")
    assert_computes(load(tmp_path / "model.safetensors"), *written)


THRESHOLDS = np.linspace(-0.2, 1, 40)
TRAINING = {"rescale_acts_by_decoder_norm": True, "k": 3.0}


@pytest.mark.parametrize(
    ("config", "tensors"),
    [
        ({"architecture": "standard"}, {}),
        (VERSION_5 | {"activation_fn_str": "relu"}, {}),
        ({"architecture": "jumprelu"}, {"threshold": THRESHOLDS}),
        ({"architecture": "jumprelu"}, {"log_threshold": THRESHOLDS - 1}),
        (TRAINING | {"architecture": "batchtopk"}, {"topk_threshold": np.array(0.2)}),
        (
            TRAINING | {"architecture": "matryoshka_batchtopk", "matryoshka_widths": [10, 40]},
            {"topk_threshold": np.array(0.2)},
        ),
    ],
)
def test_models_with_thresholds_come_in_and_go_out_again(config, tensors, tmp_path):
    written = write(tmp_path, config, tensors)
    save(from_saelens(tmp_path), tmp_path / "model.safetensors")
    model = load(tmp_path / "model.safetensors")
    assert 0 < model.transform(X).nnz < 0.9 * 200 * 40
    assert model.nested == config.get("matryoshka_widths")
    assert_computes(model, *written)
    to_saelens(model, tmp_path / "again")
    assert_computes(from_saelens(tmp_path / "again"), *written)


def test_batch_selection_goes_out_as_jumprelu_with_the_users_names(tmp_path):
    model = fitted(selection="batch", nested=(10,))
    to_saelens(model, tmp_path, model_name="gpt2", hook_name="blocks.2.attn.hook_z")
    config = json.loads((tmp_path / "cfg.json").read_text())
    assert (config["architecture"], config["reshape_activations"]) == ("jumprelu", "hook_z")
    assert config["metadata"]["model_name"] == "gpt2"
    assert config["metadata"]["hook_name"] == "blocks.2.attn.hook_z"
    assert_computes(model, config, load_file(tmp_path / "sae_weights.safetensors"))


def test_gemma_scope_is_read_from_its_file_or_its_folder(tmp_path):
    _, tensors = write(tmp_path, tensors={"threshold": THRESHOLDS})
    (path := tmp_path / "gemma" / "params.npz").parent.mkdir()
    np.savez(path, **tensors)
    for source in (path, path.parent):
        config = {"architecture": "jumprelu", "apply_b_dec_to_input": False}
        assert_computes(from_saelens(source), config, tensors)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match=r"params\.npz is damaged"):
        from_saelens(path)


def test_bfloat16_is_widened(tmp_path):
    torch = pytest.importorskip("torch")
    from safetensors.torch import save_file as save_tensors

    config, tensors = write(tmp_path)
    halves = {name: torch.tensor(part).bfloat16() for name, part in tensors.items()}
    save_tensors(halves, tmp_path / "sae_weights.safetensors")
    widened = {name: part.float().numpy() for name, part in halves.items()}
    assert_computes(from_saelens(tmp_path), config, widened)


@pytest.mark.parametrize(
    ("config", "tensors", "message"),
    [
        *(
            ({"architecture": name}, {}, name)
            for name in ("gated", "abstopk", "jumprelu_transcoder")
        ),
        *(
            ({"normalize_activations": name}, {}, name)
            for name in ("layer_norm", "constant_norm_rescale", "expected_average_only_in")
        ),
        (VERSION_5 | {"activation_fn_kwargs": {"k": 3, "signed": True}}, {}, "abstopk"),
        (VERSION_5 | {"activation_fn_str": "tanh-relu"}, {}, "tanh-relu"),
        ({"architecture": "jumprelu"}, {}, "lacks 'threshold'"),
        ({"architecture": "jumprelu"}, {"threshold": np.ones(39)}, "1 or 40 thresholds"),
        ({}, {"W_skip": np.eye(12)}, "W_skip"),
        ({}, {"scaling_factor": np.full(40, 2.0)}, "scaling_factor"),
        ({}, {"b_enc": None}, "lacks 'b_enc'"),
        ({}, {"b_enc": np.zeros(1)}, "shapes"),
        ({}, {"b_dec": np.zeros(1)}, "shapes"),
        ({}, {"b_dec": np.full(12, np.nan)}, "NaN"),
        ({}, {"b_enc": np.zeros(40, np.int8)}, "int8"),
        ({"d_in": 13}, {}, "d_in"),
        ({"k": 41}, {}, "k=41"),
        ({"k": "auto"}, {}, "k must be"),
    ],
)
def test_other_variants_and_bad_parts_are_refused_by_name(config, tensors, message, tmp_path):
    write(tmp_path, config, tensors)
    with pytest.raises(ValueError, match=message):
        from_saelens(tmp_path)


@pytest.mark.parametrize("name", ["cfg.json", "sae_weights.safetensors"])
def test_cut_and_missing_files_are_named(name, tmp_path):
    write(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    with pytest.raises(ValueError, match=f"{name} is damaged"):
        from_saelens(tmp_path)
    (tmp_path / name).unlink()
    with pytest.raises(FileNotFoundError, match=name):
        from_saelens(tmp_path)


def test_models_that_the_format_cannot_hold_are_refused(tmp_path):
    table = pd.DataFrame(X).add_prefix("x").assign(colour=["red", "blue"] * 100)
    with pytest.raises(ValueError, match="encodes a table's columns"):
        to_saelens(fitted(table), tmp_path / "sae")
    with pytest.raises(ValueError, match="heavy tails"):
        to_saelens(fitted(np.exp(X), scaling="robust"), tmp_path / "sae")
    with pytest.raises(TypeError, match="SparseAutoencoder"):
        to_saelens(SparseAutoencoder(), tmp_path / "sae")
    assert not list(tmp_path.iterdir())


def test_neither_direction_imports_torch(tmp_path):
    write(tmp_path)
    script = (
        "import sys; from saestack.export.saelens import from_saelens, to_saelens;"
        "to_saelens(from_saelens(sys.argv[1]), sys.argv[1]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
