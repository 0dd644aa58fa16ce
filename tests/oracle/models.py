"""Random models. `form` determines a program's structure and `variant` its numbers and sizes."""

import numpy as np

from tests.oracle import features
from tests.oracle.distributions import (
    DISTRIBUTIONS,
    compute_beta_moments,
    compute_log_jacobian,
    log_rising_factorial,
)
from tests.oracle.operators import INTEGER, POSITIVE, REAL, UNIT, unconstrain
from tests.oracle.specification import Likelihood
from tests.oracle.terms import TermGenerator, apply_operator


def draw_observations(generator, name, trials):
    """Data that is independent of the priors, so that it often conflicts with them."""
    rng, size, value_type = generator.rng, generator.row_count, DISTRIBUTIONS[name].value_type
    if name in ("bernoulli", "latent_probit", "binomial", "beta_binomial"):
        a, b = rng.choice([0.1, 1, 20], 2)
        return rng.binomial(trials, rng.beta(a, b, size))
    if value_type == INTEGER:
        return rng.poisson(rng.choice([0.2, 2, 10]) * rng.gamma(3, 1 / 3, size))
    values = generator.draw_values(value_type, size)
    if value_type == REAL:
        values = np.round(values * rng.choice([0.3, 1]) + rng.normal(0, 2), 3)
        values[-1] += rng.choice([0, 0, 0, 5])
    return values


def observe_rows(generator, name, parameters, observations, *, is_mirrored=False):
    """Appends the observed variable `y`, and sets the oracle's likelihood."""
    specification, distribution = generator.specification, DISTRIBUTIONS[name]
    has_missing_row = generator.form_rng.random() < 0.3
    is_observed = np.arange(generator.row_count) != (2 if has_missing_row else -1)
    sources, emitted_observations = [x.source for x in parameters], observations
    if is_mirrored:  # Only the program changes: the oracle integrates the original model.
        sources[0] = f"1 - {sources[0]}"
        emitted_observations = (
            parameters[1].evaluate({}) if name == "binomial" else 1
        ) - observations
    options = f", observed={np.where(is_observed, emitted_observations, np.nan).tolist()}"
    specification.lines.append(
        "y = " + distribution.template.format(*sources, name="y", options=options)
    )
    u = unconstrain(observations, distribution.value_type)
    log_jacobian = compute_log_jacobian(u, distribution.value_type)

    def compute_likelihood(values):
        arguments, moments = [x.evaluate(values) for x in parameters], {}
        terms, latent_weights, log_weight = distribution.log_density(u, *arguments), 1.0, 0.0
        if specification.row_latent:
            log_weight = specification.row_latent.log_weight(values)
            joint = np.fmax(terms + log_weight, -np.inf)
            maximum = np.fmax(joint.max(-2, keepdims=True), -1e300)
            terms = maximum + np.log(np.exp(joint - maximum).sum(-2, keepdims=True))
            latent_weights = np.exp(joint[..., :1] - terms[..., :1])
        if has_missing_row and distribution.value_type == INTEGER:
            probability = np.exp(terms[..., 2:3])
            moments[f"y[2] == {emitted_observations[2]}"] = (
                probability,
                probability * (1 - probability),
            )
        elif has_missing_row and distribution.cdf:
            probability = np.exp(log_weight) * distribution.cdf(
                u[2], *(_get_row(x, 2) for x in arguments)
            )
            probability = probability.sum(-2, keepdims=True)
            moments[f"y[2] <= {emitted_observations[2]}"] = (
                probability,
                probability * (1 - probability),
            )
        if distribution.compute_latent_moments:
            moments |= distribution.compute_latent_moments(
                u[0], *(_get_row(x, 0) for x in arguments)
            )
        terms = np.fmax((terms - log_jacobian)[..., is_observed], -1e300)
        # A matrix product avoids the cancellation in total - term.
        without_row = terms @ (1 - np.eye(terms.shape[-1]))
        return Likelihood(terms.sum(-1, keepdims=True), without_row, latent_weights, moments)

    specification.compute_likelihood = compute_likelihood


def _get_row(values, row):
    return values[..., row : row + 1] if np.ndim(values) and values.shape[-1] > 1 else values


def generate_regression(generator, name, feature, is_mirrored):
    """The first parameter of distribution `name` is a random expression of `feature`."""
    distribution = DISTRIBUTIONS[name]
    first_type, *other_types = distribution.parameter_types
    depth = generator.choose_form([0, 0, 1, 1, 2, 3])
    if feature is features.generate_group_effects:  # Three dimensions resolve only simple shapes.
        depth = 0
    generator.pending_term = feature(generator, first_type)
    parameters, trials = [generator.generate_term(first_type, depth)], 1
    if parameters[0] not in generator.specification.monitored:
        generator.specification.monitored.append(parameters[0])
    for value_type in other_types:
        if value_type == INTEGER:
            trials = generator.rng.choice([1, 5, 20, 200], generator.row_count)
            parameters.append(generator.make_constant(trials, INTEGER))
        elif generator.free_dimensions > 0 or generator.form_rng.random() < 0.2:
            parameters.append(generator.generate_term(value_type, generator.choose_form([0, 0, 1])))
        else:
            parameters.append(generator.generate_constant(value_type))
    observations = draw_observations(generator, name, trials)
    is_mirrored = is_mirrored and name in ("bernoulli", "binomial")
    observe_rows(generator, name, parameters, observations, is_mirrored=is_mirrored)


def generate_zero_inflated(generator, is_mirrored):
    indicator = features.generate_indicator(generator, per_row=generator.form_rng.random() < 0.8)
    name = generator.choose_form(["poisson", "binomial"])
    value_type = DISTRIBUTIONS[name].parameter_types[0]
    term = generator.generate_term(value_type, generator.choose_form([0, 1]))
    parameters = [
        apply_operator(
            "({} * {})", value_type, lambda z, u: np.where(z, u, -np.inf), indicator, term
        )
    ]
    if name == "binomial":
        parameters.append(generator.make_constant(6, INTEGER))
    observations = draw_observations(generator, name, 6)
    observations *= generator.rng.random(generator.row_count) < 0.6
    is_mirrored = is_mirrored and name == "binomial"
    observe_rows(generator, name, parameters, observations, is_mirrored=is_mirrored)


def generate_bounded_by_data(generator, _):
    """Uniform data whose upper limit, or both limits, are unknown."""
    observations = generator.draw_values(POSITIVE, generator.row_count) * generator.rng.choice(
        [1, 4]
    )
    value_type = generator.choose_form([REAL, POSITIVE])
    high = generator.generate_unknown(value_type, prior="student" if value_type == REAL else None)
    generator.specification.axes[-1].breakpoints = unconstrain(
        np.sort(observations)[-3:], value_type
    )
    if value_type == POSITIVE:
        high = apply_operator("{}", REAL, np.exp, high)
    low = generator.make_constant(0.0, REAL)
    if generator.form_rng.random() < 0.5:
        low = generator.generate_unknown(REAL, prior="normal")
        generator.specification.axes[-1].breakpoints = np.sort(observations)[:3]
    observe_rows(generator, "uniform", [low, high], observations)


def generate_unknown_trials(generator, _):
    generator.free_dimensions = 1
    if generator.form_rng.random() < 0.5:
        rate = generator.make_constant(generator.rng.choice([2.0, 10.0, 30.0]), POSITIVE)
        trials = generator.generate_discrete("poisson", [rate], 120)
    else:
        limits = [generator.make_constant(x, INTEGER) for x in (0, generator.rng.choice([12, 60]))]
        trials = generator.generate_discrete("discrete_uniform", limits, 61)
    probability = generator.generate_term(UNIT, generator.choose_form([0, 1]))
    observe_rows(
        generator, "binomial", [probability, trials], draw_observations(generator, "binomial", 12)
    )


def generate_categorical(generator, _):
    """Categories from a Dirichlet whose concentration is proportional to another Dirichlet."""
    specification = generator.specification
    name, entries = generator.generate_simplex(has_parent=generator.form_rng.random() < 0.3)
    multiplier = generator.rng.choice([0.01, 2.0, 1e9] if generator.is_extreme else [2.0, 20.0])
    observations = generator.rng.choice(
        3, generator.row_count, p=generator.rng.dirichlet([0.5] * 3)
    )
    specification.lines += [
        f"latent = gk.Dirichlet('latent', concentration={multiplier} * {name})",
        f"y = gk.Categorical('y', probabilities=latent, observed={observations.tolist()})",
    ]
    indicators = np.eye(3)[observations].T
    counts = indicators.sum(1, keepdims=True)

    def compute_likelihood(values):
        logs = [np.log(multiplier) + entry.evaluate(values) for entry in entries]

        def compute_log_probability(counts):
            numerator = sum(map(log_rising_factorial, logs, counts))
            return numerator - log_rising_factorial(np.log(multiplier), counts.sum(0))

        first, *others = (np.exp(x) + count for x, count in zip(logs, counts, strict=True))
        moments = compute_beta_moments(first, sum(others), "latent[0]")
        total, without_row = map(compute_log_probability, (counts, counts - indicators))
        return Likelihood(total, without_row, 1.0, moments)

    specification.compute_likelihood = compute_likelihood


# 25 entries, coprime with the 17 features, so that forms pair them without repetition.
STRUCTURES = [
    *("binomial", "normal", "poisson", generate_bounded_by_data, "beta_binomial"),
    *("bernoulli", "student", "gamma", generate_zero_inflated, "gamma_poisson"),
    *("binomial", "normal_precision", "geometric", generate_categorical, "normal_normal"),
    *("bernoulli", "poisson", "exponential", generate_unknown_trials, "latent_probit"),
    *("binomial", "normal_variance", "laplace", "beta", "latent_count"),
]


def generate_model(form, variant, attempt=0):
    """Where a model can be mirrored, an odd `variant` is the mirror image of the previous one."""
    structure = STRUCTURES[form % len(STRUCTURES)]
    can_mirror = structure in ("bernoulli", "binomial", generate_zero_inflated) and form % 2 == 0
    is_mirrored = can_mirror and variant % 2 == 1
    form_rng = np.random.default_rng([0, form])
    rng = np.random.default_rng([1, form, variant - is_mirrored, attempt])
    dimension_count = form_rng.choice([1, 2, 3], p=[0.3, 0.62, 0.08])
    feature = features.FEATURES[form % len(features.FEATURES)]
    has_latent = structure in DISTRIBUTIONS and DISTRIBUTIONS[structure].compute_latent_moments
    if has_latent and feature in (features.generate_row_effect, features.generate_count):
        feature = features.generate_hierarchy  # Nested integrals take `loo` 10 s per model.
    if feature in features.ENUMERATED_FEATURES or not isinstance(structure, str):
        dimension_count = min(dimension_count, 2)
    generator = TermGenerator(form_rng, rng, dimension_count, is_extreme=form_rng.random() < 0.45)
    if isinstance(structure, str):
        generate_regression(generator, structure, feature, is_mirrored)
    else:
        structure(generator, is_mirrored)
    generator.specification.has_slow_loo = bool(has_latent) or feature in (
        features.generate_row_effect,
        features.generate_missing_covariate,
    )
    return generator.specification
