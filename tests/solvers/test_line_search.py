"""One test for each way that a line search fails."""

import math

import numpy as np
import pytest

from saestack.solvers.line_search import Probe, wolfe_search


def search(function, step=1.0, rounding=0.0):
    start = Probe(0.0, *function(0.0))
    return start, wolfe_search(lambda t: Probe(t, *function(t)), start, step, rounding)


def assert_wolfe(start, found):
    assert found.value <= start.value + 1e-4 * found.step * start.slope
    assert abs(found.slope) <= 0.9 * abs(start.slope)


def parabola(t):
    return (t - 1) ** 2, 2 * (t - 1)


def more_thuente_1(t):
    return -t / (t * t + 2), (t * t - 2) / (t * t + 2) ** 2


def more_thuente_2(t):
    t += 0.004
    return t**5 - 2 * t**4, 5 * t**4 - 8 * t**3


def rippled(t):
    return (t - 1) ** 2 + 0.02 * math.sin(60 * t), 2 * (t - 1) + 1.2 * math.cos(60 * t)


@pytest.mark.parametrize("step", [1e-6, 1e-2, 1, 1e2, 1e6])
@pytest.mark.parametrize("function", [parabola, more_thuente_1, more_thuente_2, rippled])
def test_a_first_step_of_any_length_ends_in_the_wolfe_conditions(function, step):
    assert_wolfe(*search(function, step))


def test_a_good_first_step_costs_one_trial():
    tried = []
    search(lambda t: tried.append(t) or parabola(t), 0.8)
    assert tried == [0, 0.8]


@pytest.mark.parametrize(
    "bad", [(math.nan, math.nan), (math.inf, 1.0), (-math.inf, -1.0), (0.0, math.nan)]
)
def test_it_steps_back_from_a_trial_that_is_not_finite(bad):
    assert_wolfe(*search(lambda t: parabola(t) if t < 1.5 else bad, 1e8))


def test_it_gives_up_if_no_trial_is_finite():
    assert search(lambda t: (math.nan, math.nan) if t else (1.0, -1.0))[1] is None


def test_it_gives_up_if_the_slope_is_a_lie():
    assert search(lambda t: (1 + t, -1.0))[1] is None


def test_a_kink_gives_the_lowest_trial():
    found = search(lambda t: (abs(t - 0.3), math.copysign(1, t - 0.3)))[1]
    assert found.step == pytest.approx(0.3, abs=1e-3)


def test_a_slope_that_never_flattens_ends_with_a_finite_step():
    assert -math.inf < search(lambda t: (-t, -1.0))[1].value < -1e6


def test_where_rounding_hides_the_decrease_the_slope_decides():
    def rounded(t):
        return float(np.float32(1 + 1e-9 * parabola(t)[0])) + 1e-7 * (t > 0), 1e-9 * parabola(t)[1]

    assert search(rounded, 10.0, rounding=1e-6)[1].step == pytest.approx(1, abs=0.9)
