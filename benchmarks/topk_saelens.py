"""Dictionaries moved to and from the real SAELens, which must give the same results."""

import json
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from benchmarks.measure import print_table
from benchmarks.topk import MINILM, embeddings
from saestack import TopKAutoencoder
from saestack.export.saelens import from_saelens, to_saelens

TOLERANCE = 1e-5
N_UNITS, K, WIDTHS = 1024, 16, [64, 256, 1024]
NAMES = {"model_name": "distilgpt2", "hook_name": "blocks.3.hook_resid_pre"}


def exported(X):
    """Each case's name and a function that writes its folder and returns our model."""
    from sae_lens import SAE

    forms = {"selection": "batch"}, {"selection": "batch", "nested": WIDTHS}
    for settings in ({}, {"scaling": None}, {"scaling": "zca"}, {"dtype": "float64"}, *forms):

        def write(folder, settings=settings):
            model = TopKAutoencoder(N_UNITS, K, n_epochs=1, random_state=0, **settings).fit(X)
            to_saelens(model, folder, **NAMES)
            metadata = SAE.load_from_disk(folder).cfg.metadata
            assert {name: metadata[name] for name in NAMES} == NAMES
            return model

        yield f"to SAELens, {settings or 'defaults'}", write


def imported(X):
    import torch

    from benchmarks.rivals.saelens_trainer import train

    def as_version_5(sae, folder):
        sae.save_inference_model(folder)
        old = {"activation_fn_str": "topk", "activation_fn_kwargs": {"k": K}, "dtype": "float32"}
        old |= {"architecture": "standard", "d_in": X.shape[1], "d_sae": N_UNITS}
        Path(folder, "cfg.json").write_text(json.dumps(old))

    def for_inference(sae, folder):
        sae.save_inference_model(folder)

    def in_training(sae, folder):
        sae.save_model(folder)

    architectures = {
        "topk": {"k": K},
        "standard": {},
        "jumprelu": {},
        "batchtopk": {"k": K},
        "matryoshka_batchtopk": {"k": K, "matryoshka_widths": WIDTHS},
    }
    cases = {
        f"{name}, {save.__name__.replace('_', ' ')}": ({"architecture": name} | settings, save)
        for name, settings in architectures.items()
        for save in (for_inference, in_training)
    } | {
        "b_dec not applied to input": ({"k": K, "apply_b_dec_to_input": False}, for_inference),
        "bfloat16": ({"k": K}, lambda sae, folder: sae.to(torch.bfloat16).save_model(folder)),
        "configuration of version 5": ({"k": K}, as_version_5),
    }
    for name, (settings, save) in cases.items():

        def write(folder, settings=settings, save=save):
            save(sae := train(X, N_UNITS, 1, 0, **settings), folder)
            model = from_saelens(folder)
            if save is in_training:  # SAELens applies only what it has saved for inference
                for_inference(sae, folder)
            return model

        yield f"from SAELens, {name}", write


def gemma_scope(folder):
    """A file in Gemma Scope's layout, and beside it what SAELens's loader makes of it."""
    from unittest.mock import patch

    from sae_lens import SAE
    from sae_lens.loading import pretrained_sae_loaders as loaders

    rng, path, width = np.random.default_rng(0), Path(folder, "params.npz"), 384
    shapes = {
        "W_enc": (width, N_UNITS),
        "W_dec": (N_UNITS, width),
        "b_enc": N_UNITS,
        "b_dec": width,
    }
    arrays = {name: rng.normal(0, 0.1, shape) for name, shape in shapes.items()}
    arrays["threshold"] = rng.uniform(0.1, 0.4, N_UNITS)
    np.savez(path, **{name: array.astype(np.float32) for name, array in arrays.items()})
    with patch.object(loaders, "hf_hub_download", return_value=path):
        config, weights, _ = loaders.gemma_2_sae_huggingface_loader(
            "gemma-scope-2b-pt-res", "layer_0", cfg_overrides={"d_in": width, "d_sae": N_UNITS}
        )
    sae = SAE.from_dict(loaders.handle_config_defaulting(config))
    sae.load_state_dict(weights)
    sae.save_model(folder)
    return from_saelens(path)


def differences(model, folder, X):
    """The largest differences in codes and reconstructions, and the count of rows with a tie.

    Where an activation is within rounding of its threshold, or the k-th of the next, it may be
    kept or not.
    """
    import torch
    from sae_lens import SAE

    sae = SAE.load_from_disk(folder, dtype=model.coefs_[0].dtype.name)
    with torch.no_grad():
        codes = sae.encode(torch.from_numpy(X))
        codes, rebuilt = codes.numpy(), sae.decode(codes).numpy()
    z = model.scaling_.transform(X) @ model.coefs_[0] + model.intercepts_[0]
    if model.selection == "batch":
        gaps = np.where(model.thresholds_ > 0, abs(z - model.thresholds_), np.inf).min(axis=1)
    else:
        gaps = np.diff(np.sort(z))[:, -K]
    clear = gaps > 1e-6 * z.max(axis=1)
    pairs = (model.transform(X).toarray(), codes), (model.reconstruct(X), rebuilt)
    return [abs(ours - theirs)[clear].max() for ours, theirs in pairs], np.sum(~clear)


def main(quick):
    if not find_spec("sae_lens"):
        print("Skipped: sae-lens is not installed.\n")
        return
    X, held_out = embeddings(MINILM)
    X, rows, worst = X[: 2048 if quick else 8192], [], 0
    for name, write in [*exported(X), *imported(X), ("from Gemma Scope's layout", gemma_scope)]:
        with tempfile.TemporaryDirectory() as folder:
            (codes, rebuilt), ties = differences(write(folder), folder, held_out)
        rows.append(
            {
                "Case": name,
                "Codes": f"{codes:.1e}",
                "Reconstruction": f"{rebuilt:.1e}",
                "Ties": ties,
            }
        )
        worst = np.max([worst, codes, rebuilt])
    print_table(
        f"Largest absolute difference from sae-lens {version('sae-lens')} on {len(held_out):,} "
        "rows, less those with a tie.",
        rows,
    )
    if not worst <= TOLERANCE:
        raise SystemExit(f"A difference of {worst:.1e} is above {TOLERANCE}.")
