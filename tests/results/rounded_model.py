"""The program that release 0.1.0 ran to save rounded_0_1_0.nc. Never change it, nor that file."""

import numpy as np

import gibbskit as gk

INCHES = np.repeat(np.arange(63.0, 72), [3, 4, 6, 8, 9, 8, 6, 4, 3])
HEIGHTS = np.r_[INCHES, np.array([163, 169, 170, 174, 178]) / 2.54]
RATINGS = np.arange(len(HEIGHTS)) % 4.0
TABLE = np.c_[HEIGHTS, RATINGS]
KNOWN = {"covariates": np.c_[np.ones(len(HEIGHTS)), RATINGS]}


def build_mixtures():
    regression = gk.LinearRegression.from_data(HEIGHTS, known=KNOWN)
    return [
        gk.Mixture("height", gk.NormalGamma.from_data(HEIGHTS), observed=HEIGHTS),
        gk.Mixture("rating", gk.ExponentialGamma.from_data(RATINGS), observed=RATINGS),
        gk.Mixture("vector", gk.NormalInverseWishart.from_data(TABLE), observed=TABLE),
        gk.Mixture("table", gk.Product.from_data(TABLE), observed=TABLE),
        gk.Mixture("line", regression, observed=HEIGHTS, known=KNOWN),
    ]


def compute_results(fit, mixtures):
    """For each mixture, its predictive log density at the first row."""
    rows = [HEIGHTS[:1], RATINGS[:1], TABLE[:1], TABLE[:1], HEIGHTS[:1]]
    known = [None] * 4 + [{"covariates": KNOWN["covariates"][:1]}]
    cases = zip(mixtures, rows, known, strict=True)
    return [fit.predictive(m, known=k).log_density(y).item() for m, y, k in cases]
