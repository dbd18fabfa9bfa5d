"""Dictionaries to and from SAELens's folders, and from Gemma Scope's files, without torch.

A folder holds cfg.json and sae_weights.safetensors. SAELens keeps some entries of
relu((x − b_dec) W_enc + b_enc) as a, and x̂ = a W_dec + b_dec.
"""

import json
import os
from pathlib import Path
from typing import Any, cast
from zipfile import BadZipFile

import numpy as np
import safetensors.numpy
from sklearn.utils.validation import check_is_fitted

from saestack.compute.arrays import Floats
from saestack.data.files.variables import list_variables
from saestack.data.scaling import Scaling
from saestack.estimators.topk import TopKAutoencoder
from saestack.network.topk import Decoder, Encoder
from saestack.storage.atomic import atomic_write

_CONFIG, _WEIGHTS, _GEMMA_SCOPE = "cfg.json", "sae_weights.safetensors", "params.npz"
_TENSORS = ("W_enc", "W_dec", "b_enc", "b_dec")
# Each architecture, and the tensor that holds its thresholds.
_THRESHOLDS = {
    "topk": None,
    "standard": None,
    "jumprelu": "threshold",
    "batchtopk": "topk_threshold",
    "matryoshka_batchtopk": "topk_threshold",
}


def to_saelens(model: TopKAutoencoder, folder: str | os.PathLike[str], **metadata: object) -> None:
    """Write a folder that ``sae_lens.SAE.load_from_disk`` opens.

    The scaling is folded into the weights, so SAELens takes and returns rows in the data's own
    units, and gives the same codes. Its decoder rows are therefore ``components_``. A model with
    thresholds is written as JumpReLU, as SAELens writes its own BatchTopK and Matryoshka models.

    Parameters
    ----------
    model : fitted TopKAutoencoder
    folder : path
    **metadata
        Where the activations came from, such as ``model_name="distilgpt2"`` and
        ``hook_name="blocks.3.hook_resid_pre"``. SAELens shows them as ``sae.cfg.metadata``.

    Raises
    ------
    ValueError
        If the model encodes columns or its scaling isn't linear, which the format can't hold.
    """
    if not isinstance(model, TopKAutoencoder):
        raise TypeError(
            f"SAELens's format is for a TopKAutoencoder; got a {type(model).__name__}. "
            "Export that to ONNX or PyTorch instead."
        )
    check_is_fitted(model)
    tensors = _folded(model)
    config: dict[str, object] = {"architecture": "topk", "k": model.k_}
    if "threshold" in tensors:
        config = {"architecture": "jumprelu"}
    config |= {
        "d_in": len(tensors["b_dec"]),
        "d_sae": model.n_components_,
        "dtype": tensors["W_enc"].dtype.name,
        "device": "cpu",
        "apply_b_dec_to_input": True,
        "normalize_activations": "none",
        # That hook gives each head's values on an axis of their own.
        "reshape_activations": "hook_z"
        if str(metadata.get("hook_name")).endswith("_z")
        else "none",
        # The version tells SAELens how to read the rest.
        "metadata": {"sae_lens_version": "6.0.0", "sae_lens_training_version": None} | metadata,
    }
    target, contents = Path(folder), json.dumps(config, indent=2)
    target.mkdir(exist_ok=True)
    with atomic_write(target / _CONFIG) as text, atomic_write(target / _WEIGHTS) as weights:
        text.write_text(contents, encoding="utf-8")
        weights.write_bytes(safetensors.numpy.save(tensors))


def from_saelens(folder: str | os.PathLike[str]) -> TopKAutoencoder:
    """Return the model in a SAELens folder, with the same codes and reconstructions.

    It may be a ReLU, JumpReLU, top-k, BatchTopK or Matryoshka model. Gemma Scope's params.npz is
    read too: give the file, or its folder. Half-precision weights are widened to float32.

    Raises
    ------
    ValueError
        If the folder is damaged, or holds a variant that computes something else. The message
        names it.
    """
    source = Path(folder)
    archive = source if source.suffix == ".npz" else source / _GEMMA_SCOPE
    try:
        if archive.is_file() or archive == source:
            config = {"architecture": "jumprelu", "apply_b_dec_to_input": False}
            return _build(config, _read_archive(archive))
        for name in (_CONFIG, _WEIGHTS):
            if not (source / name).is_file():
                raise FileNotFoundError(f"{folder} is no SAELens folder: it has no {name}.")
        config = _read_config(source / _CONFIG)
        tensors = list_variables(source / _WEIGHTS)
        return _build(config, {name: each.load() for name, each in tensors.items()})
    except KeyError as error:
        raise ValueError(f"Can't load {folder}: it lacks {error}.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"Can't load {folder}: {error}") from error


def _folded(model: TopKAutoencoder) -> dict[str, Floats]:
    scaling = model.scaling_
    first, last = cast(tuple[Encoder, Decoder], model.network_.layers)
    if model.columns_ is not None and not model.columns_.is_passthrough:
        raise ValueError(
            "This model encodes a table's columns, which SAELens's format can't hold. "
            "Fit it on a matrix of numbers."
        )
    if scaling.is_curved:
        raise ValueError(
            f"This model's {scaling.method!r} scaling bends counts or heavy tails, which SAELens's "
            "format can't hold. Fit it with scaling='standard'."
        )
    encoder = first.weight if scaling.rotation is None else scaling.rotation @ first.weight
    encoder = encoder / scaling.scale[:, None]
    centre = scaling.inverse_transform(last.bias[None])[0].astype(first.weight.dtype)
    bias = first.bias + (centre - scaling.offset) @ encoder
    tensors = dict(zip(_TENSORS, (encoder, model.components_, bias, centre), strict=True))
    if first.threshold is not None:
        tensors["threshold"] = first.threshold
    return {name: part.astype(centre.dtype, order="C") for name, part in tensors.items()}


def _read_config(path: Path) -> dict[str, Any]:
    try:
        config = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ValueError(f"{_CONFIG} is damaged ({error}).") from error
    metadata = config.get("metadata") or {}
    version = config.get("sae_lens_version") or metadata.get("sae_lens_version")
    activation = config.get("activation_fn_str", config.get("activation_fn"))
    # Before version 6, top-k was an activation function of the standard architecture.
    if activation == "topk" and int((version or "0").partition(".")[0]) < 6:
        options = config["activation_fn_kwargs"]
        config |= {
            "k": options["k"],
            "architecture": "abstopk" if options.get("signed") else "topk",
        }
    elif activation not in (None, "relu"):
        raise ValueError(f"its activation function is {activation!r}, which is not supported.")
    architecture = config.setdefault("architecture", "standard")
    if architecture not in _THRESHOLDS:
        raise ValueError(
            f"its architecture is {architecture!r}, and only these are supported: "
            f"{', '.join(_THRESHOLDS)}."
        )
    if (normalisation := config.get("normalize_activations") or "none") != "none":
        raise ValueError(
            f"it has normalize_activations={normalisation!r}, which its weights don't include. "
            "Only 'none' is supported."
        )
    return config


def _read_archive(path: Path) -> dict[str, Floats]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            return {name.replace("w_", "W_"): archive[name] for name in archive}
    except (ValueError, EOFError, BadZipFile) as error:
        raise ValueError(f"{path.name} is damaged ({error}).") from error


def _build(config: dict[str, Any], tensors: dict[str, Any]) -> TopKAutoencoder:
    for name, tensor in tensors.items():
        if tensor.dtype.kind != "f":
            raise ValueError(f"{name} is of type {tensor.dtype}, which is not supported.")
        tensors[name] = tensor.astype(np.promote_types(tensor.dtype, np.float32), copy=False)
    if np.allclose(tensors.get("scaling_factor", 0), 1):  # SAELens drops it too
        del tensors["scaling_factor"]
    if "log_threshold" in tensors:  # as older versions saved it during training
        tensors["threshold"] = np.exp(tensors.pop("log_threshold"))
    architecture, settings = config["architecture"], {"nested": config.get("matryoshka_widths")}
    if architecture == "topk":
        settings["k"] = config["k"]
    else:
        holder = _THRESHOLDS[architecture]
        settings["thresholds"] = np.maximum(tensors.pop(holder), 0) if holder else 0
    encoder, decoder, bias, centre = (tensors.pop(name) for name in _TENSORS)
    if tensors:
        raise ValueError(f"it has {', '.join(tensors)}, which a {architecture!r} model doesn't.")
    if "d_in" in config and encoder.shape != (config["d_in"], config["d_sae"]):
        raise ValueError(f"W_enc has shape {encoder.shape}, which is not (d_in, d_sae).")
    if config.get("rescale_acts_by_decoder_norm"):
        lengths = np.linalg.norm(decoder, axis=1)
        encoder, bias = encoder * lengths, bias * lengths
        decoder = decoder / np.where(lengths == 0, 1, lengths)[:, None]
    scaling = None
    if config.get("apply_b_dec_to_input", True):
        if not np.isfinite(centre).all():
            raise ValueError("b_dec contains NaN or infinity.")
        # A network clips vast inputs, so vast units go into the scaling. A power of two is exact.
        unit = 2.0 ** max(np.frexp(abs(decoder).max())[1].item() - 20, 0)
        encoder, decoder = encoder * unit, decoder / unit
        scaling = Scaling("common", centre.astype(np.float64), np.full(centre.shape, unit))
        centre = np.zeros_like(centre)
    return TopKAutoencoder.from_weights(
        (encoder, decoder), (bias, centre), scaling=scaling, **settings
    )
