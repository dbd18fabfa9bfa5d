"""Train a dictionary, and measure how its units are used."""

import time
from dataclasses import replace

import numpy as np

from saestack.compute.arrays import Array, namespace, to_numpy, widen
from saestack.compute.codes import largest_overall, totals
from saestack.compute.rows import Block, Rows
from saestack.compute.runner import Sums
from saestack.network.network import Network
from saestack.network.topk import Encoder
from saestack.network.topk_objective import Dictionary, Form
from saestack.network.topk_start import Crowd, Frame
from saestack.solvers.problem import State
from saestack.solvers.rowwise import rowwise
from saestack.training import topk_defaults
from saestack.training.data import Data
from saestack.training.diagnostics import SAMPLE_ROWS, Diagnostics, variance_explained
from saestack.training.trainer import Trainer

_USES_TO_JUDGE = 64  # a unit is called dead if it is silent while the mean one fires this often
_CROWD_ROWS = 1024


def train_dictionary(form: Form, n_epochs: float, data: Data, trainer: Trainer) -> Network:
    rows, began = data.rows, time.perf_counter()
    # Differences below the rounding of the largest value are no measure of a row.
    largest = np.nan_to_num(np.abs(data.data_range), posinf=1).max()
    least_size = float(10 * np.finfo(data.inputs.dtype).eps * largest)
    objective, theta = Dictionary.start(rows, form, least_size, trainer.rng())
    objective = replace(objective, frame=trainer.as_before(Frame, objective.frame).like(theta))
    state = State(theta)
    schedule = topk_defaults.schedule(rows.n_rows, n_epochs, objective.n_units, form.k)
    iterations = rowwise(objective, rows, state, trainer.rng(), schedule)
    trainer.drive("layer 1", iterations, state, schedule.n_rounds, began=began)
    encoder, decoder = objective.layers(state.theta)
    if form.by_batch:
        level = _threshold(encoder, rows.sample(2 * SAMPLE_ROWS, trainer.rng()), form.k)
        encoder = replace(encoder, threshold=np.full_like(encoder.bias, level))
    return Network((encoder, decoder), 1)


def _threshold(encoder: Encoder, rows: Rows, k: int) -> float:
    """The level that k of a row's units pass, on average."""
    encoder = encoder.like(rows.first)

    def candidates(block: Block) -> Array:
        z = block.x @ encoder.weight + encoder.bias
        return to_numpy(largest_overall(z, min(4 * k, encoder.n_outputs)).values).ravel()

    values = np.sort(np.concatenate(rows.map(candidates, encoder.n_outputs)))
    least = values[-k * rows.n_rows]
    # Half way to the next lower value, so that rounding doesn't decide for rows that repeat.
    return max(0.0, float(least + values[values < least].max(initial=0)) / 2)


def diagnose_dictionary(network: Network, rows: Rows, k: int, trainer: Trainer) -> Diagnostics:
    encoder, rng = network.layers[0].like(rows.first), trainer.rng()
    n_units = encoder.n_outputs

    def count(block: Block) -> Sums:
        codes = encoder.forward(block.x)
        uses = namespace(codes.values).sign(codes.values)
        if block.weight is not None:
            uses *= block.weight[codes.rows, None]
        return {"uses": widen(totals(codes._replace(values=uses), n_units))}

    sample = rows.sample(max(SAMPLE_ROWS, _USES_TO_JUDGE * n_units // k), rng)
    share = to_numpy(sample.sum(count, n_units)["uses"]) / sample.total_weight
    explained = ordinary_variance_explained(sample.sample(SAMPLE_ROWS, rng), network)
    dead, saturated = np.flatnonzero(share == 0), np.flatnonzero(share > 0.95)
    return Diagnostics(share, None, dead, saturated, explained)


def ordinary_variance_explained(rows: Rows, network: Network) -> float:
    """Without the few huge rows, which are easy to rebuild and can hold most of the variance."""
    sample = rows.sample(_CROWD_ROWS, np.random.default_rng(0)).block()
    counts = slice(None) if sample.weight is None else to_numpy(sample.weight) > 0
    x = to_numpy(sample.x)[counts]
    return variance_explained(rows, network.layers, Crowd.of(x) if len(x) else None)
