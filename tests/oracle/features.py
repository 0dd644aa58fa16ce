"""Model features. Each generates a term, preferably of `value_type`, to embed in an expression."""

import numpy as np

from tests.oracle.distributions import log_normal
from tests.oracle.operators import INTEGER, POSITIVE, REAL, UNIT
from tests.oracle.specification import RowLatent, Term
from tests.oracle.terms import PRIORS, apply_operator, select_entry


def generate_scalar(generator, value_type):
    return generator.generate_unknown(value_type)


def generate_hierarchy(generator, value_type):
    return generator.generate_unknown(value_type, prior=PRIORS[value_type][0], has_parent=True)


def generate_linear_predictor(generator, _):
    operands = [generator.generate_unknown(REAL, prior="normal") for _ in range(2)]
    covariate = generator.generate_constant(REAL)
    return apply_operator("({} + {} * {})", REAL, lambda a, b, x: a + b * x, *operands, covariate)


def _index_by_group(generator, name, entries):
    groups = generator.rng.permutation(generator.row_count) % len(entries)
    operands = generator.make_constant(groups, INTEGER), *entries
    return apply_operator(f"{name}[{{0}}]", entries[0].value_type, select_entry, *operands)


def _combine_entries(generator, name, entries):
    value_type, row_count = entries[0].value_type, generator.row_count
    usage = generator.choose_form(["index"] if value_type == UNIT else ["index", "matrix", "sum"])
    if usage == "index":
        return _index_by_group(generator, name, entries)
    matrix = generator.draw_values(value_type, (row_count, len(entries)))
    source = f"({generator.make_constant(matrix, REAL).source} @ {name})"
    if usage == "sum":
        source = f"({name} * np.array({matrix[0].tolist()})).sum()"
        matrix = matrix[:1]

    def multiply_matrix(*values):
        if value_type == REAL:
            return sum(column * x for column, x in zip(matrix.T, values, strict=True))
        terms = [np.log(column) + x for column, x in zip(matrix.T, values, strict=True)]
        return np.logaddexp.reduce(np.broadcast_arrays(*terms))

    return apply_operator(source, value_type, multiply_matrix, *entries)


def generate_vector(generator, value_type):
    return _combine_entries(generator, *generator.generate_unknown(value_type, size=2))


def generate_group_effects(generator, value_type):
    prior = PRIORS[value_type][0]
    vector = generator.generate_unknown(value_type, prior=prior, size=2, has_parent=True)
    return _index_by_group(generator, *vector)


def generate_user_vector(generator, value_type):
    value_type = REAL if value_type == UNIT else value_type
    return _combine_entries(generator, *generator.generate_walk(value_type))


def generate_simplex_weights(generator, _):
    return _combine_entries(generator, *generator.generate_simplex())


def generate_threshold(generator, value_type):
    """A scalar that is compared with data, so that its posterior is discontinuous."""
    unknown = generator.generate_unknown(REAL)
    thresholds = generator.draw_values(REAL, generator.row_count)
    generator.specification.axes[-1].breakpoints = [
        *generator.specification.axes[-1].breakpoints,
        *thresholds,
    ]
    operands = generator.make_constant(thresholds, REAL), unknown
    condition = apply_operator("({} < {})", REAL, np.less, *operands)
    return _branch_on(generator, condition, value_type)


def generate_multimodal(generator, _):
    unknown, shift = generator.generate_unknown(REAL), generator.generate_constant(REAL)
    template, function = generator.choose_form(
        [
            ("({0} * {0} + {1})", lambda a, b: a * a + b),
            ("(4 * abs({0} - 0.5) - 6 + {1})", lambda a, b: 4 * np.abs(a - 0.5) - 6 + b),
            ("({0} ** 3 - 4 * {0} + {1})", lambda a, b: a**3 - 4 * a + b),
        ]
    )
    return apply_operator(template, REAL, function, unknown, shift)


def _branch_on(generator, condition, value_type):
    first = generator.generate_leaf(value_type)
    generate = generator.choose_form([generator.generate_leaf, generator.generate_constant])
    operands = condition, first, generate(value_type)
    return apply_operator("gk.where({}, {}, {})", value_type, np.where, *operands)


def generate_indicator(generator, *, per_row):
    probability = generator.make_constant(generator.draw_values(UNIT), UNIT)
    if generator.form_rng.random() < 0.5 and generator.free_dimensions > 1:
        probability = generator.generate_unknown(UNIT)
    return generator.generate_discrete("bernoulli", [probability], 2, per_row=per_row)


def generate_switch(generator, value_type):
    return _branch_on(generator, generate_indicator(generator, per_row=False), value_type)


def generate_row_switch(generator, value_type):
    return _branch_on(generator, generate_indicator(generator, per_row=True), value_type)


def generate_change_point(generator, value_type):
    limits = [generator.make_constant(x, INTEGER) for x in (0, generator.row_count)]
    point = generator.generate_discrete("discrete_uniform", limits, generator.row_count + 1)
    rows = generator.make_constant(np.arange(generator.row_count), INTEGER)
    return _branch_on(
        generator, apply_operator("({} < {})", REAL, np.less, rows, point), value_type
    )


def _generate_indexed(generator, value_type, *, per_row):
    weight = generator.draw_values(UNIT)
    probabilities = [float(weight), float(1 - weight)]
    options = ", size=row_count" if per_row else ""
    source = f"gk.Categorical('NAME', probabilities={probabilities}{options})"
    index = generator.add_discrete(
        generator.assign_name("v", source),
        lambda k: select_entry(k, *np.log(probabilities)),
        [],
        2,
        per_row=per_row,
    )
    name, entries = generator.generate_unknown(value_type, size=2)
    if generator.form_rng.random() < 0.3:
        index = apply_operator("1 - {}", INTEGER, lambda k: 1 - k, index)
    return apply_operator(f"{name}[{{0}}]", value_type, select_entry, index, *entries)


def generate_discrete_index(generator, value_type):
    return _generate_indexed(generator, value_type, per_row=False)


def generate_row_index(generator, value_type):
    return _generate_indexed(generator, value_type, per_row=True)


def generate_count(generator, _):
    generator.free_dimensions -= 1
    rate = generator.make_constant(generator.rng.choice([0.3, 2.0, 5.0]), POSITIVE)
    count = generator.generate_discrete("poisson", [rate], 50)
    return apply_operator("({} + 0.5)", POSITIVE, lambda k: np.log(k + 0.5), count)


def generate_row_effect(generator, _):
    """A normal effect for each row, centred or not, integrated by the trapezoidal rule."""
    generator.free_dimensions -= 1
    mean = generator.generate_unknown(REAL, prior="normal")
    sd = float(generator.draw_values(UNIT))
    is_centred = generator.form_rng.random() < 0.5
    arguments = f"mean={mean.source}, sd={sd}" if is_centred else "mean=0, sd=1"
    name = generator.assign_name("v", f"gk.Normal('NAME', {arguments}, size=row_count)")
    generator.specification.row_latent = RowLatent(
        name,
        lambda level: np.linspace(-7 - level, 7 + level, int(30 * 1.6**level)),
        lambda values: log_normal(values[name], 0, 0) + np.log(values[name][1] - values[name][0]),
    )
    source = name if is_centred else f"({mean.source} + {sd} * {name})"
    term = Term(source, REAL, lambda values: mean.evaluate(values) + sd * values[name])
    generator.specification.monitored.append(term)
    return term


def generate_missing_covariate(generator, _):
    """A modelled covariate whose entry 1 is missing."""
    generator.free_dimensions -= 1
    observed = generator.draw_values(REAL, generator.row_count)
    observed[1] = np.nan
    name = generator.assign_name(
        "v", f"gk.Normal('NAME', mean=0, sd=1, observed={observed.tolist()})"
    )
    entry = generator.add_axis(f"{name}[1]", REAL, lambda u: log_normal(u, 0, 0))
    covariate = apply_operator(
        name, REAL, lambda u: np.where(np.isnan(observed), u, observed), entry
    )
    slope = generator.generate_unknown(REAL)
    return apply_operator("({} * {})", REAL, np.multiply, slope, covariate)


FEATURES = [
    generate_scalar,
    generate_linear_predictor,
    generate_row_switch,
    generate_hierarchy,
    generate_threshold,
    generate_vector,
    generate_discrete_index,
    generate_multimodal,
    generate_row_effect,
    generate_user_vector,
    generate_change_point,
    generate_simplex_weights,
    generate_row_index,
    generate_missing_covariate,
    generate_switch,
    generate_count,
    generate_group_effects,
]
ENUMERATED_FEATURES = {
    generate_row_switch,
    generate_discrete_index,
    generate_row_effect,
    generate_change_point,
    generate_row_index,
    generate_switch,
    generate_count,
}
"""These multiply the grid's size, so a third continuous unknown would be too slow."""
