"""SAELens: its training models under its own `SAETrainer`, fed from a matrix."""

import contextlib
import io

import torch
from sae_lens.config import SAETrainerConfig
from sae_lens.registry import get_sae_training_class
from sae_lens.training.sae_trainer import SAETrainer

BATCH, RATE = 512, 4e-3


def train(X, n_units, epochs, seed, architecture="topk", trainer=(), **settings):
    """`settings` are the model's, and `trainer` replaces some of the trainer's."""
    torch.manual_seed(seed)
    x = torch.from_numpy(X)
    model, configuration = get_sae_training_class(architecture)
    sae = model(configuration(d_in=X.shape[1], d_sae=n_units, **settings))
    sae.b_dec.data = x.mean(0)
    options = {"train_batch_size_samples": BATCH, "lr": RATE, "lr_end": 0} | dict(trainer)
    size = options["train_batch_size_samples"]
    batches = (x[rows] for _ in range(epochs) for rows in torch.randperm(len(x)).split(size))
    config = SAETrainerConfig(
        epochs * len(x), lr_decay_steps=epochs * len(x) // size // 2, **options
    )
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
        return SAETrainer(config, sae, batches).fit()


def fit(X, n_units, k, epochs, seed):
    """Returns a function from rows to their codes and reconstruction."""
    sae = train(X, n_units, epochs, seed, k=k)

    @torch.no_grad()
    def apply(rows):
        codes = sae.encode(torch.from_numpy(rows))
        return codes.numpy(), sae.decode(codes).numpy()

    return apply
