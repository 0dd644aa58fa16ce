import attrs
import numpy as np

import gibbskit as gk
from tests.results.synthetic_fits import build_fit_from_draws


def test_repr_lists_shape_and_variables():
    fit = build_fit_from_draws(np.zeros((4, 1000, 3)))
    assert repr(fit) == "Posterior: 4 chains of 1,000 draws\n    x  Normal, 3 values"


def test_repr_marks_an_interrupted_run():
    fit = build_fit_from_draws(np.zeros((1, 0)))
    interrupted_fit = attrs.evolve(fit, interrupted=True)
    assert "interrupted" not in repr(fit) + fit._repr_html_()
    assert "interrupted" in repr(interrupted_fit)
    assert "interrupted" in interrupted_fit._repr_html_()


def test_names_are_html_escaped():
    variable = gk.Normal("<script>&", mean=0, sd=1)
    model = gk.Model(gk.Normal("y", mean=variable, sd=1, observed=[1, None]))
    for html in model._repr_html_(), build_fit_from_draws(np.zeros((1, 5)), variable)._repr_html_():
        assert "<script>" not in html
        assert "&lt;script&gt;&amp;" in html
    assert "2 observed rows (1 missing)" in model._repr_html_()


def test_large_model_html_is_truncated():
    html = gk.Model(*(gk.Normal(f"x{j}", mean=0, sd=1) for j in range(100)))._repr_html_()
    assert "and 70 more" in html
    assert "x30" not in html
