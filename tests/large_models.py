"""Models with many variables or terms, for the scaling tests and benchmarks."""

import functools

import numpy as np

import gibbskit as gk


def build_normal_chain(length, has_observations=False):
    nodes = [x := gk.Normal("x0", mean=0, sd=1)]
    for t in range(1, length):
        nodes.append(x := gk.Normal(f"x{t}", mean=x, sd=1))
        if has_observations:
            nodes.append(gk.Normal(f"y{t}", mean=x, sd=1, observed=np.sin(t)))
    return gk.Model(*nodes)


def build_gamma_chain(length):
    nodes = [x := gk.Gamma("x0", shape=2, rate=2)]
    for t in range(1, length):
        x = gk.Gamma(f"x{t}", shape=20, rate=20 / x)
        nodes.append(gk.Poisson(f"y{t}", rate=x, observed=t % 3))
    return gk.Model(*nodes)


def build_regression(predictor, likelihood):
    y = np.arange(predictor.size) % 2
    if likelihood is gk.Normal:
        return gk.Model(gk.Normal("y", mean=predictor, sd=gk.HalfNormal("sd", sd=1), observed=y))
    if likelihood is gk.Poisson:
        return gk.Model(gk.Poisson("y", rate=gk.exp(predictor), observed=y))
    return gk.Model(gk.Bernoulli("y", probability=gk.expit(predictor), observed=y))


def build_sum(term_count, likelihood, is_vector=False, row_count=200):
    """With far fewer rows than terms, a normal block is split, and each part emits the sum."""
    columns = np.random.default_rng(0).normal(size=(term_count, row_count)) / np.sqrt(term_count)
    if is_vector:
        b = gk.Normal("b", mean=0, sd=1, size=term_count)
    else:
        b = [gk.Normal(f"b{j}", mean=0, sd=1) for j in range(term_count)]
    return build_regression(sum(b[j] * columns[j] for j in range(term_count)), likelihood)


def build_positive_sum(term_count):
    terms = (gk.Gamma(f"b{j}", shape=1, rate=term_count) for j in range(term_count))
    return gk.Model(gk.Poisson("y", rate=np.array([1, 2]) * sum(terms), observed=[1, 2]))


def build_dense(column_count, likelihood, row_count=2000):
    x = np.random.default_rng(0).normal(size=(row_count, column_count)) / np.sqrt(column_count)
    return build_regression(x @ gk.Normal("b", mean=0, sd=1, size=column_count), likelihood)


def build_item_response_model(responses, is_matrix):
    person_count, item_count = responses.shape
    ability = gk.Normal("ability", mean=0, sd=1, size=person_count)
    slope = gk.LogNormal("slope", mean_log=0, sd_log=1, size=item_count)
    difficulty = gk.Normal("difficulty", mean=0, sd=2, size=item_count)
    if is_matrix:
        logits, observed = slope * (ability[:, None] - difficulty), responses
    else:
        person, item = np.indices(responses.shape).reshape(2, -1)
        logits, observed = slope[item] * (ability[person] - difficulty[item]), responses.ravel()
    return gk.Model(gk.Bernoulli("y", probability=gk.expit(logits), observed=observed))


BUILDERS = {
    "normal chain": build_normal_chain,
    "observed normal chain": functools.partial(build_normal_chain, has_observations=True),
    "Gamma chain": build_gamma_chain,
    "sum of scalars, Normal": functools.partial(build_sum, likelihood=gk.Normal),
    "sum of scalars, Poisson": functools.partial(build_sum, likelihood=gk.Poisson),
    "sum of Gamma scalars, Poisson": build_positive_sum,
    "sum of entries, Normal": functools.partial(build_sum, likelihood=gk.Normal, is_vector=True),
    "sum of entries, Bernoulli": functools.partial(
        build_sum, likelihood=gk.Bernoulli, is_vector=True
    ),
}
