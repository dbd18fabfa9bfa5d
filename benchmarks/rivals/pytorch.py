"""PyTorch's autograd, under torch.optim.LBFGS (compiled or not) and under Adam."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import conv2d, mse_loss

from benchmarks.measure import best_time
from benchmarks.rivals import HISTORY

torch.set_flush_denormal(True)
torch._dynamo.config.recompile_limit = 64  # each shape gets its own code, never the eager fallback


def _by_blas(x, W, b):
    return torch.addmm(b, x, W)


def _by_onednn(x, W, b):
    """x W + b as a 1×1 convolution. On some processors oneDNN runs at twice the speed of MKL."""
    image = x[None, :, None].permute(0, 3, 1, 2)
    return conv2d(image, W.T[:, :, None, None], b).permute(0, 2, 3, 1).flatten(0, 2)


def _objective(weights, X, affine, rho, decay, beta, decoder):
    W1, b1, W2, b2 = weights
    a = affine(X, W1, b1).sigmoid()
    output = affine(a, W2, b2)
    if decoder == "sigmoid":
        output = output.sigmoid()
    rho_hat = a.mean(dim=0).clamp(1e-7, 1 - 1e-7)
    kl = rho * torch.log(rho / rho_hat) + (1 - rho) * torch.log((1 - rho) / (1 - rho_hat))
    error = mse_loss(output, X, reduction="sum") / (2 * len(X))
    return error + decay / 2 * (W1.square().sum() + W2.square().sum()) + beta * kl.sum()


_compiled = torch.compile(_objective, dynamic=False, fullgraph=True)


def _closure(problem, weights, affine, objective=_objective, device="cpu"):
    """The parameters, and a function of some rows that returns J and leaves its gradient there."""
    parameters = [torch.tensor(part, requires_grad=True, device=device) for part in weights]
    settings = affine, problem.rho, problem.decay, problem.beta, problem.decoder

    def evaluate(X):
        for parameter in parameters:
            parameter.grad = None
        value = objective(parameters, X, *settings)
        value.backward()
        return value.detach()

    return parameters, evaluate


def _faster_product(problem, weights, X):
    if X.is_cuda:
        return _by_blas

    def seconds(affine):
        return best_time(_closure(problem, weights, affine)[1], X, budget=0.02)

    return min(_by_blas, _by_onednn, key=seconds)


@dataclass
class Lbfgs:
    compiled: bool
    products: str = "faster"  # or "blas", as nn.Linear does them, or "onednn"
    device: str = "cpu"

    def _warm(self, problem, weights):
        X = torch.from_numpy(problem.X).to(self.device)
        objective = _compiled if self.compiled else _objective
        affine = {"blas": _by_blas, "onednn": _by_onednn}.get(self.products)
        affine = affine or _faster_product(problem, weights, X[:4096])
        parameters, evaluate = _closure(problem, weights, affine, objective, self.device)
        evaluate(X)
        return parameters, lambda: evaluate(X)

    def evaluator(self, problem, weights):
        parameters, evaluate = self._warm(problem, weights)
        return lambda: (evaluate(), [parameter.grad for parameter in parameters])

    def minimise(self, problem, weights, race):
        parameters, evaluate = self._warm(problem, weights)

        def closure():
            value = evaluate()
            race.note(value)
            return value

        # All iterations in one step: each further call of step would cost an evaluation.
        optimiser = torch.optim.LBFGS(
            parameters,
            max_iter=10**6,
            tolerance_grad=0,
            tolerance_change=1e-12,
            history_size=HISTORY,
            line_search_fn="strong_wolfe",
        )
        race.begin()
        optimiser.step(closure)


@dataclass
class Adam:
    """Batches, with a rate that warms up and then falls to zero at the race's time limit."""

    rate: float = 0.1
    batch_size: int = 1024
    betas: tuple[float, float] = (0.9, 0.99)
    n_looks: int = 12
    device: str = "cpu"

    def evaluator(self, problem, weights):
        return Lbfgs(compiled=False).evaluator(problem, weights)

    def minimise(self, problem, weights, race):
        X = torch.from_numpy(problem.X).to(self.device)
        generator = torch.Generator().manual_seed(0)
        size = min(self.batch_size, len(X))
        affine = _faster_product(problem, weights, X[:size])
        weights = _with_fitted_biases(problem, weights)
        parameters, evaluate = _closure(problem, weights, affine, device=self.device)
        optimiser = torch.optim.Adam(parameters, betas=self.betas, fused=True)
        evaluate(X[:size])

        def exact_value():
            return problem.value(problem.autoencoder([p.numpy(force=True) for p in parameters]))

        looks = list(race.limit * np.linspace(0, 1, self.n_looks + 1)[1:] ** 2)
        race.begin()
        while True:
            order = torch.randperm(len(X), generator=generator).to(self.device)
            for rows in order.unfold(0, size, size):
                spent = min(race.elapsed / race.limit, 1)
                optimiser.param_groups[0]["lr"] = self.rate * min(20 * spent, 1 - spent)
                evaluate(X if size == len(X) else X.index_select(0, rows))
                optimiser.step()
                if race.elapsed >= looks[0]:
                    looks.pop(0)
                    race.note_off_the_clock(exact_value)


def _with_fitted_biases(problem, weights):
    """Start with ρ̂ near ρ and the output near the data's mean, which spares Adam many steps."""
    (W1, _, W2, _), mean = weights, problem.X.mean(axis=0)
    level = mean.clip(0.01, 0.99)
    output = np.log(level / (1 - level)) if problem.decoder == "sigmoid" else mean
    b1 = np.float32(np.log(problem.rho / (1 - problem.rho))) - mean @ W1
    return [W1, b1, W2, output - problem.rho * W2.sum(axis=0)]
