"""Dense references for normal models."""

import numpy as np
from scipy import linalg, sparse, special, stats


def build_lattice(height, width):
    paths = [sparse.eye_array(n, k=1) + sparse.eye_array(n, k=-1) for n in (height, width)]
    return sparse.csr_array(sparse.kronsum(*paths))


def build_walk_covariance(length, order, sd, initial_sd):
    root = np.diag([initial_sd] * order + [sd] * (length - order)).astype(float)
    root[1:] = root[1:].cumsum(axis=0) if order == 2 else root[1:]
    return root.cumsum(axis=0) @ root.cumsum(axis=0).T


def build_autoregression_covariance(length, coefficients, sd):
    companion = np.vstack([coefficients, np.eye(len(coefficients))[:-1]])
    noise = np.diag(np.eye(len(coefficients))[0]) * sd**2
    stationary = linalg.solve_discrete_lyapunov(companion, noise)
    lags = [(np.linalg.matrix_power(companion, k) @ stationary)[0, 0] for k in range(length)]
    return linalg.toeplitz(lags)


def build_field_covariance(adjacency, sd, correlation=1):
    degrees = adjacency.sum(axis=1)
    degrees = degrees + (degrees == 0) * (correlation != 1)
    return sd**2 * np.linalg.pinv(np.diag(degrees) - correlation * adjacency, hermitian=True)


def condition_on_data(mean, covariance, design, noise_covariance, y):
    """The posterior mean and sd of x, and the log evidence, for y ~ N(design @ x, noise)."""
    total = design @ covariance @ design.T + noise_covariance
    gain = np.linalg.solve(total, design @ covariance).T
    variances = np.diag(covariance - gain @ design @ covariance).clip(0)
    log_evidence = stats.multivariate_normal(design @ mean, total).logpdf(y)
    return mean + gain @ (y - design @ mean), np.sqrt(variances), log_evidence


def average_over_grid(grid, log_prior, condition):
    """The posterior means of a scalar hyperparameter and of x."""
    means, _, log_evidences = zip(*map(condition, grid), strict=True)
    weights = special.softmax(np.add(log_evidences, log_prior))
    return weights @ grid, weights @ np.array(means)


def run_kalman_smoother(y, step_sd, noise_sd, initial_mean, initial_sd):
    """The smoothed means and sds of a local level. NaN is missing."""
    means, variances, mean, variance = [], [], initial_mean, initial_sd**2
    for value in y:
        if not np.isnan(value):
            gain = variance / (variance + noise_sd**2)
            mean, variance = mean + gain * (value - mean), (1 - gain) * variance
        means.append(mean)
        variances.append(variance)
        variance += step_sd**2
    for t in reversed(range(len(y) - 1)):
        predicted = variances[t] + step_sd**2
        gain = variances[t] / predicted
        means[t] += gain * (means[t + 1] - means[t])
        variances[t] += gain**2 * (variances[t + 1] - predicted)
    return np.array(means), np.sqrt(variances)
