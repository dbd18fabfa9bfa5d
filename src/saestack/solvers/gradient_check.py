"""Compare a gradient with finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def check_gradient(
    function: Callable[[NDArray[np.float64]], tuple[Any, ArrayLike]],
    theta: ArrayLike,
    *,
    step: float = 1e-5,
    n_directions: int = 32,
) -> float:
    """Return the relative difference between a gradient and central differences, in float64.

    A right gradient gives about 1e-9, and a wrong one 1e-3 or more.

    Parameters
    ----------
    function : callable
        Takes an array shaped like ``theta``, and returns the value and the gradient there.
    theta : array
        Where to check. Choose a point away from any minimum, where the gradient is only rounding.
    step : float, default=1e-5
        The length of each move away from ``theta``.
    n_directions : int, default=32
        Slopes are compared along this many random directions, each of which moves every entry.

    Examples
    --------
    >>> check_gradient(lambda x: (x @ x, 2 * x), [1.0, 2.0]) < 1e-9
    True
    """
    point = np.array(theta, dtype=np.float64)
    gradient = np.array(function(point.copy())[1], dtype=np.float64)
    return gradient_error(lambda moved: function(moved)[0], gradient, point, n_directions, step)


def gradient_error(
    value: Callable[[NDArray[np.float64]], Any],
    gradient: NDArray[np.float64],
    point: NDArray[np.float64],
    n_directions: int,
    step: float = 1e-5,
) -> float:
    """As `check_gradient`, for a function whose `value` can be had without its gradient."""
    rng = np.random.default_rng(0)
    claimed, measured = np.empty((2, n_directions))
    for i in range(n_directions):
        move = rng.standard_normal(point.shape)
        move *= step / np.linalg.norm(move)
        claimed[i] = np.vdot(gradient, move)
        measured[i] = (float(value(point + move)) - float(value(point - move))) / 2
    size = np.linalg.norm(claimed) + np.linalg.norm(measured)
    return float(np.linalg.norm(claimed - measured) / size) if size else 0.0
