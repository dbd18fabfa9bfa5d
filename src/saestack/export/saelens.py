"""Top-k autoencoders to and from SAELens's folders, without torch.

A folder holds cfg.json and sae_weights.safetensors. SAELens computes
a = topk(relu((x − b_dec) W_enc + b_enc)) and x̂ = a W_dec + b_dec.
"""

import json
import os
from pathlib import Path
from typing import Any, cast

import numpy as np
import safetensors
import safetensors.numpy
from sklearn.utils.validation import check_is_fitted

from saestack.data.scaling import Floats, Scaling
from saestack.estimators.topk import TopKAutoencoder
from saestack.network.topk import Decoder, Encoder
from saestack.storage.atomic import atomic_write

_CONFIG, _WEIGHTS = "cfg.json", "sae_weights.safetensors"
_TENSORS = ("W_enc", "W_dec", "b_enc", "b_dec")
_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


def to_saelens(model: TopKAutoencoder, folder: str | os.PathLike[str]) -> None:
    """Write a folder that ``sae_lens.SAE.load_from_disk`` opens.

    The scaling is folded into the weights, so SAELens takes and returns rows in the data's own
    units, and gives the same codes. Its decoder rows therefore have the scaling's length, not 1.

    Raises
    ------
    ValueError
        If the model encodes columns or squashes heavy tails, which the format can't hold.
    """
    if not isinstance(model, TopKAutoencoder):
        raise TypeError(
            f"SAELens's format is for a TopKAutoencoder; got a {type(model).__name__}. "
            "Export that to ONNX or PyTorch instead."
        )
    check_is_fitted(model)
    tensors = _folded(model)
    config = {
        "architecture": "topk",
        "d_in": len(tensors["b_dec"]),
        "d_sae": model.n_components_,
        "k": model.k_,
        "dtype": tensors["W_enc"].dtype.name,
        "device": "cpu",
        "apply_b_dec_to_input": True,
        "rescale_acts_by_decoder_norm": False,
        "normalize_activations": "none",
        "reshape_activations": "none",
        # The version tells SAELens how to read the rest.
        "metadata": {"sae_lens_version": "6.0.0", "sae_lens_training_version": None},
    }
    target = Path(folder)
    target.mkdir(exist_ok=True)
    with atomic_write(target / _CONFIG) as text, atomic_write(target / _WEIGHTS) as weights:
        text.write_text(json.dumps(config, indent=2), encoding="utf-8")
        weights.write_bytes(safetensors.numpy.save(tensors))


def from_saelens(folder: str | os.PathLike[str]) -> TopKAutoencoder:
    """Return the top-k model in a SAELens folder, with the same codes and reconstructions.

    Half-precision weights are widened to float32.

    Raises
    ------
    ValueError
        If the folder is damaged, or holds a variant that computes something else. The message
        names it.
    """
    source = Path(folder)
    for name in (_CONFIG, _WEIGHTS):
        if not (source / name).is_file():
            raise FileNotFoundError(f"{folder} is no SAELens folder: it has no {name}.")
    try:
        config = _read_config(source / _CONFIG)
        return _build(config, _read_tensors(source / _WEIGHTS))
    except KeyError as error:
        raise ValueError(f"Can't load {folder}: it lacks {error}.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"Can't load {folder}: {error}") from error


def _folded(model: TopKAutoencoder) -> dict[str, Floats]:
    scaling, (first, last) = model.scaling_, cast(tuple[Encoder, Decoder], model.network_.layers)
    if model.columns_ is not None and not model.columns_.is_passthrough:
        raise ValueError(
            "This model encodes a table's columns, which SAELens's format can't hold. "
            "Fit it on a matrix of numbers."
        )
    if scaling.squash is not None:
        raise ValueError(
            "This model's 'robust' scaling squashes heavy tails, which SAELens's format can't "
            "hold. Fit it with scaling='standard'."
        )
    encoder, decoder, dtype = first.weight, last.weight, first.weight.dtype
    if scaling.rotation is not None and scaling.unrotation is not None:
        encoder, decoder = scaling.rotation @ encoder, decoder @ scaling.unrotation
    encoder = encoder / scaling.scale[:, None]
    centre = scaling.inverse_transform(last.bias[None])[0].astype(dtype)
    bias = first.bias + (centre - scaling.offset) @ encoder
    parts = (encoder, decoder * scaling.scale, bias, centre)
    return {name: part.astype(dtype, order="C") for name, part in zip(_TENSORS, parts, strict=True)}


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
    architecture = config.get("architecture", "standard")
    if architecture != "topk":
        raise ValueError(f"its architecture is {architecture!r}, and only 'topk' is supported.")
    if (normalisation := config.get("normalize_activations") or "none") != "none":
        raise ValueError(
            f"it has normalize_activations={normalisation!r}, which its weights don't include. "
            "Only 'none' is supported."
        )
    return config


def _read_tensors(path: Path) -> dict[str, Floats]:
    try:
        entries = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(f"{_WEIGHTS} is damaged ({error}).") from error
    tensors = {}
    for name, stored in entries:
        if stored["dtype"] == "BF16":  # the upper half of a float32; NumPy has no such type
            values = (np.frombuffer(stored["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        elif stored["dtype"] in _FLOATS:
            values = np.frombuffer(stored["data"], _FLOATS[stored["dtype"]])
        else:
            raise ValueError(f"{name} is of type {stored['dtype']}, which is not supported.")
        wide = np.promote_types(values.dtype, np.float32)
        tensors[name] = values.astype(wide, copy=False).reshape(stored["shape"])
    if np.allclose(tensors.get("scaling_factor", 0), 1):  # SAELens drops it too
        del tensors["scaling_factor"]
    if extra := sorted(tensors.keys() - _TENSORS):
        raise ValueError(f"it has {', '.join(extra)}, which a plain top-k model doesn't.")
    return tensors


def _build(config: dict[str, Any], tensors: dict[str, Floats]) -> TopKAutoencoder:
    encoder, decoder, bias, centre = (tensors[name] for name in _TENSORS)
    if encoder.shape != (config["d_in"], config["d_sae"]):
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
        (encoder, decoder), (bias, centre), config["k"], scaling=scaling
    )
