import numpy as np
import pytest

import gibbskit as gk


def build_truncated_probabilities():
    total = gk.LogNormal("total", mean_log=1.5, sd_log=1)
    p = gk.Beta("p", a=0.6 * total, b=0.4 * total, size=10, truncate=(None, 0.99))
    return gk.Binomial("y", trials=2, probability=p, observed=np.ones(10))


def build_shifted_rates():
    rates = gk.Gamma("rates", shape=1 + gk.Exponential("excess", rate=0.3), rate=2, size=10)
    return gk.Poisson("y", rate=0.5 + rates / 4, observed=np.ones(10))


@pytest.mark.slow
@pytest.mark.parametrize("build", [build_truncated_probabilities, build_shifted_rates])
def test_joint_distribution_is_kept(build):
    model = gk.Model(build())
    assert "Interweave" in model.explain()
    gk.testing.check_sampler(model)
