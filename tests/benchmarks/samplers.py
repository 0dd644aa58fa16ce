"""The samplers that run in Python: `python -m tests.benchmarks.samplers SAMPLER WORKLOAD OUTPUT`.

Each returns named arrays, written to OUTPUT as raw doubles, a format that base R writes too.
"""

import sys
from pathlib import Path
from time import process_time

import numpy as np

import gibbskit as gk

from .workloads import CLUSTERINGS, POSTERIORS, build_traffic_mixture, load_traffic_data

WARMUP = 1000
TARGET_SECONDS = 2
EXTRA_SWEEPS = 300
MAX_DRAWS = 10_000_000  # beyond this, estimating the ESS takes far longer than sampling


def save_arrays(output_directory, arrays):
    for name, values in arrays.items():
        np.asarray(values, dtype=float).tofile(Path(output_directory, name))


def time_call(function, *args, **kwargs):
    start = process_time()
    result = function(*args, **kwargs)
    return result, process_time() - start


def sample_chain(model, draws, warmup):
    return model.sample(draws, warmup=warmup, chains=1, rng=1, progress=False)


def run_gibbskit_posterior(name):
    workload = POSTERIORS[name]
    model = workload.model(**workload.data())
    draws = 1000
    sample_chain(model, draws, WARMUP)  # compiles, or loads the cache
    while True:
        fit, seconds = time_call(sample_chain, model, draws, WARMUP)
        if seconds > 0.7 * TARGET_SECONDS or draws == MAX_DRAWS:
            break
        del fit  # or two fits would count towards the peak memory
        draws = min(int(draws * TARGET_SECONDS / seconds), MAX_DRAWS)
    traces = {
        quantity: fit.clusters("y").n_clusters() if quantity == "K" else fit[quantity]
        for quantity in workload.references
    }
    return {**traces, "seconds": seconds}


def run_numpy_urn(name, draws=5000, shape=2, rate=0.1):
    """Neal's (2000) algorithm 1 at concentration 1, with loop invariants hoisted."""
    from scipy.special import gammaln

    y = POSTERIORS[name].data()["y"].astype(float)
    rng = np.random.default_rng(1)
    start = process_time()
    # Every weight of a row shares the factor 1 / y!, which is omitted.
    log_marginal = (
        gammaln(shape + y) - gammaln(shape) + shape * np.log(rate) - (shape + y) * np.log1p(rate)
    )
    theta = np.full(len(y), y.mean())
    log_theta = np.log(theta)
    cluster_counts = []
    for _ in range(WARMUP + draws):
        for row, uniform in enumerate(rng.random(len(y))):
            log_weights = y[row] * log_theta - theta
            log_weights[row] = log_marginal[row]  # the row's own index represents a new value
            cumulative = np.exp(log_weights).cumsum()  # counts this small cannot overflow
            source_row = cumulative.searchsorted(uniform * cumulative[-1])
            if source_row == row:
                theta[row] = rng.gamma(shape + y[row], 1 / (rate + 1))
                log_theta[row] = np.log(theta[row])
            else:
                theta[row], log_theta[row] = theta[source_row], log_theta[source_row]
        cluster_counts.append(len(set(theta.tolist())))
    return {"K": cluster_counts[WARMUP:], "seconds": process_time() - start}


def run_gibbskit_clustering(name, draws=50, warmup=50):
    workload = CLUSTERINGS[name]
    y, _, held_out = workload.data()
    model = workload.model(y)
    # All the rows, because the default kernels may depend on how many there are.
    sample_chain(model, 10, 10).clusters("y").labels()
    fit, sampling_seconds = time_call(sample_chain, model, draws, warmup)
    labels, labelling_seconds = time_call(lambda: fit.clusters("y").labels())
    _, extended_run_seconds = time_call(
        sample_chain, model, draws + EXTRA_SWEEPS, warmup
    )  # same seed, more sweeps
    return {
        "labels": labels,
        "log_density": fit.predictive("y").log_density(held_out),
        "seconds": sampling_seconds + labelling_seconds,
        "sweep_seconds": (extended_run_seconds - sampling_seconds) / EXTRA_SWEEPS,
    }


def run_scikit_learn(name, stride=25):
    """Iterate until `min_rand_index`, convergence or `max_iterations` is reached."""
    from sklearn.metrics import adjusted_rand_score
    from sklearn.mixture import BayesianGaussianMixture

    workload = CLUSTERINGS[name]
    y, true_labels, held_out = workload.data()
    y, held_out = y.reshape(len(y), -1), held_out.reshape(len(held_out), -1)
    # 100 is scikit-learn's default.
    max_iterations = {"large-scalar": 100, "large-vector": 600}[name]
    mixture = BayesianGaussianMixture(
        n_components=20, max_iter=stride, warm_start=True, random_state=1
    )
    seconds = iteration_count = 0
    while iteration_count < max_iterations:
        labels, elapsed = time_call(mixture.fit_predict, y)
        seconds += elapsed
        iteration_count += mixture.n_iter_
        if (
            mixture.converged_
            or adjusted_rand_score(true_labels, labels) >= workload.min_rand_index
        ):
            break
    return {
        "labels": labels,
        "log_density": mixture.score_samples(held_out),
        "seconds": seconds,
        "sweep_seconds": seconds / iteration_count,
    }


def run_gibbskit_first_answer(_name):
    """The speed-limit study as a user runs it: both groups, at default settings."""
    limit = build_traffic_mixture("limit", **load_traffic_data("yes"))
    no_limit = build_traffic_mixture("free", **load_traffic_data("no"))
    fit = gk.Model(limit, no_limit).sample(rng=1)
    return {"probability": fit.predictive(limit).probability_less(fit.predictive(no_limit))}


if __name__ == "__main__":
    sampler, name, output_directory = sys.argv[1:]
    save_arrays(output_directory, globals()[sampler](name))
