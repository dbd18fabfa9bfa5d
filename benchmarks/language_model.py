"""distilgpt2 over WikiText-2: its residual stream, and its loss with that stream replaced."""

import gzip
from contextlib import suppress

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.datasets import _path as path_of

NAME, BLOCK, LENGTH = "distilbert/distilgpt2", 3, 128
SEQUENCES_AT_ONCE = 8


class _Reached(Exception):
    """Ends a forward pass at the block, since the later ones aren't needed."""


class LanguageModel:
    def __init__(self):
        self.model = AutoModelForCausalLM.from_pretrained(NAME).eval().requires_grad_(False)
        self.block = self.model.transformer.h[BLOCK]

    def sequences(self, split, count, seed=0):
        """Token numbers of shape (count, LENGTH), from places all over the text."""
        with gzip.open(path_of(f"text/wikitext2_{split}.txt.gz")) as file:
            tokenizer = AutoTokenizer.from_pretrained(NAME)
            tokens = np.array(tokenizer(file.read().decode(), verbose=False)["input_ids"])
        tokens = tokens[: len(tokens) // LENGTH * LENGTH].reshape(-1, LENGTH)
        return torch.from_numpy(np.random.default_rng(seed).permutation(tokens)[:count])

    def activations(self, sequences):
        """What enters the block, of shape (sequences, LENGTH, width)."""
        found = []

        def keep(block, inputs):
            found.append(inputs[0].numpy())
            raise _Reached

        with self.block.register_forward_pre_hook(keep):
            for batch in sequences.split(SEQUENCES_AT_ONCE):
                with suppress(_Reached):
                    self.model(batch)
        return np.concatenate(found)

    def loss(self, sequences, rebuild=None):
        """The mean cross-entropy, with `rebuild` applied to every token's row but the first's."""

        def splice(block, inputs):
            x = inputs[0].clone()
            if rebuild:
                rows = x[:, 1:].flatten(0, 1).numpy()
                x[:, 1:] = torch.from_numpy(rebuild(rows)).reshape(len(x), LENGTH - 1, -1)
            return x, *inputs[1:]

        with self.block.register_forward_pre_hook(splice):
            batches = sequences.split(SEQUENCES_AT_ONCE)
            return np.mean([self.model(batch, labels=batch).loss.item() for batch in batches])
