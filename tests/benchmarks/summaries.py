"""Summarise any sampler's traces with one ESS estimator, ArviZ's, and compare posterior means."""

import json

import attrs
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import stats

from .peers import MAX_STANDARD_ERRORS

MAX_R_HAT = 1.05
ROUNDING_TOLERANCE = 1e-12


@attrs.frozen
class Summary:
    entries: pd.DataFrame  # mean, sd, mcse, ess and r_hat by entry; the last two NaN if constant
    seconds: float
    compile_seconds: float

    @classmethod
    def from_run(cls, run):
        traces = dict(run.results)
        seconds, compile_seconds, chain_count = (
            traces.pop(key).item() for key in ["seconds", "compile_seconds", "chain_count"]
        )
        rows = {
            name: summarize_trace(name, trace.reshape(int(chain_count), -1))
            for name, trace in sorted(traces.items())
        }
        columns = ["mean", "sd", "mcse", "ess", "r_hat"]
        return cls(pd.DataFrame.from_dict(rows, "index", columns=columns), seconds, compile_seconds)

    @classmethod
    def load(cls, path):
        fields = json.loads(path.read_text())
        return cls(pd.DataFrame(**fields.pop("entries")), **fields)

    def save(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(attrs.asdict(self) | {"entries": self.entries.to_dict("split")}))

    @property
    def speed(self):
        """The lowest bulk ESS per CPU second."""
        return self.entries.ess.min() / self.seconds

    @property
    def r_hat(self):
        return self.entries.r_hat.max()

    @property
    def is_converged(self):
        return self.r_hat < MAX_R_HAT


def summarize_trace(name, trace):
    if not np.isfinite(trace).all():
        raise ValueError(f"the trace of {name} is not finite")
    # Structural constants, such as a correlation matrix's diagonal, have no ESS.
    if np.ptp(trace) <= ROUNDING_TOLERANCE * np.abs(trace).max():
        return trace.mean(), 0, 0, np.nan, np.nan
    with np.errstate(divide="ignore", invalid="ignore"):  # a folded binary trace can be constant
        r_hat = np.fmax(*(array_stats.rhat(trace, method=m) for m in ["z_scale", "folded"]))
    mcse, ess = array_stats.mcse(trace, method="mean"), array_stats.ess(trace, method="bulk")
    return trace.mean(), trace.std(), float(mcse), float(ess), float(r_hat)


@attrs.frozen
class Agreement:
    """The differences of posterior means, by entry, in two units."""

    sds: pd.Series
    standard_errors: pd.Series

    @classmethod
    def from_entries(cls, entries, reference):
        """Compare every entry of `reference`; a KeyError names any that `entries` lacks."""
        entries = entries.loc[reference.index]
        difference = (entries["mean"] - reference["mean"]).abs()
        is_equal = difference <= ROUNDING_TOLERANCE * reference["mean"].abs()
        scales = np.maximum(entries.sd, reference.sd), np.hypot(entries.mcse, reference.mcse)
        return cls(*((difference / scale).mask(is_equal, 0) for scale in scales))

    @property
    def is_acceptable(self):
        # Bonferroni: 10 entries get MAX_STANDARD_ERRORS, and any number the same false alarm rate.
        tail = stats.norm.sf(MAX_STANDARD_ERRORS) * min(1, 10 / len(self.sds))
        return bool((self.standard_errors <= stats.norm.isf(tail)).all())

    def __str__(self):
        text = f"{self.sds.max():.2f} sd, {self.standard_errors.max():.1f} SE"
        return text if self.is_acceptable else f"**{text}** ({self.standard_errors.idxmax()})"
