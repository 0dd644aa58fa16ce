"""Exact Pólya-Gamma draws, by rejection with alternating series.

PG(h, c) is J*(h, |c| / 2) / 4, and shapes add. Unit shapes use Devroye's method (Polson, Scott and
Windle 2013); a fractional one uses the series of Windle, Polson and Scott (2014).
"""

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

SPLIT = 0.64
"""Below it, the envelope of J*(1, z) is inverse Gaussian; above it, exponential."""
TAIL_START = SPLIT**-0.5
LEVY_MASS = float(4 * ndtr(-TAIL_START))
MIN_DENSITY_RATIO = 0.994  # Of J*(1, z) to its envelope.
MAX_PROPOSAL = 64.0  # Above it, the probability of acceptance is below 1e-30.
MAX_SHAPE = 1e8


def sample_polya_gamma(rng: Generator, shape: float, tilt: float) -> float:
    """The cost is proportional to `shape`. An infinite `tilt` gives 0."""
    if not shape <= MAX_SHAPE:
        raise ValueError("The shape of a Pólya-Gamma draw exceeds 1e8.")
    z, count, total = abs(tilt) / 2, int(shape), 0.0
    if not z < 1e150:
        return shape / (4 * z)  # The mean, from which a draw differs by less than rounding.
    rate = np.pi**2 / 8 + z * z / 2
    left_mass = LEVY_MASS if z * SPLIT < 1 else 2.0
    log_ratio = (0.0 if z * SPLIT < 1 else z) - rate * SPLIT
    right_mass = np.pi / 2 * np.exp(log_ratio) / rate  # Both masses are scaled by one factor.
    for _ in range(count):
        total += _sample_unit_shape(rng, z, rate, right_mass / (left_mass + right_mass))
    if shape > count:
        total += _sample_fractional_shape(rng, shape - count, z)
    return total / 4


def _sample_unit_shape(rng: Generator, z: float, rate: float, right_probability: float) -> float:
    """Every rejection restarts at the choice of a side, so the masses need no normal CDF."""
    while True:
        if rng.random() < right_probability:
            x = SPLIT + rng.standard_exponential() / rate
        elif z * SPLIT < 1:
            x = _sample_truncated_levy(rng)
            if rng.standard_exponential() < z * z * x / 2:
                continue
        else:
            x = _sample_inverse_gaussian(rng, z)
            if x > SPLIT:
                continue
        level = rng.random()
        if level < MIN_DENSITY_RATIO:
            return x
        if _is_below_series(level, 1.0, x if x <= SPLIT else 4 / (np.pi**2 * x)):
            return x


def _sample_fractional_shape(rng: Generator, shape: float, z: float) -> float:
    """The series' first term bounds the density everywhere, and accepts over half the proposals.

    It is the density of a stable variable whose Lévy measure exceeds that of J* by `shape` log 2.
    """
    while True:
        x = shape * shape * _sample_inverse_gaussian(rng, shape * z)
        if x == 0 or (x < MAX_PROPOSAL and _is_below_series(rng.random(), shape, x)):
            return x


def _sample_truncated_levy(rng: Generator) -> float:
    """The inverse square of a standard normal draw, given that it is below `SPLIT`."""
    while True:
        excess = rng.standard_exponential()
        if SPLIT * excess * excess <= 2 * rng.standard_exponential():
            return SPLIT / (1 + SPLIT * excess) ** 2


def _sample_inverse_gaussian(rng: Generator, inverse_mean: float) -> float:
    """With shape 1 (Michael, Schucany and Haas 1976). `inverse_mean` may be 0."""
    half_square = rng.standard_normal() ** 2 / 2
    root = inverse_mean + half_square + np.sqrt(half_square * (half_square + 2 * inverse_mean))
    if rng.random() * (root + inverse_mean) <= root:
        return 1 / root
    return root / inverse_mean**2


def _is_below_series(level: float, shape: float, x: float) -> bool:
    """Whether `level` is below the density of J*(`shape`) at `x`, over its series' first term."""
    n, term, total = 0, 1.0, 1.0
    while True:
        ratio = 1 + shape * (2 * n + 1 + shape) / ((n + 1) * (2 * n + shape))
        ratio *= np.exp(-2 * (2 * n + 1 + shape) / x)
        n, term = n + 1, -term * ratio
        # The ratios decrease, so from the first below 1, successive sums bracket the limit.
        if ratio < 1 and (level < total) == (level < total + term):
            return level < total
        total += term
