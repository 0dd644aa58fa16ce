"""Random constants, unknowns and expressions."""

import numpy as np

from tests.oracle.distributions import DISTRIBUTIONS, log_beta, log_normal
from tests.oracle.operators import (
    BOOLEAN,
    INTEGER,
    OPERATORS,
    POSITIVE,
    REAL,
    UNIT,
    log_expit,
    unconstrain,
)
from tests.oracle.specification import Axis, RowLatent, Specification, Term

PRIORS = {
    REAL: ["normal", "normal", "normal", "student", "uniform", "laplace"],
    POSITIVE: ["gamma", "gamma", "gamma", "exponential", "half_normal", "half_cauchy", "weibull"],
    UNIT: ["beta", "beta", "beta", "power"],
}


def apply_operator(template, value_type, function, *operands):
    source = template.format(*(operand.source for operand in operands))
    return Term(
        source, value_type, lambda values: function(*(x.evaluate(values) for x in operands))
    )


def select_entry(index, *entries):
    return np.choose(np.asarray(index, int), entries)


class TermGenerator:
    """`form_rng` makes every choice that affects the program's form, and `rng` only its numbers."""

    def __init__(self, form_rng, rng, dimension_count, is_extreme):
        self.form_rng, self.rng, self.is_extreme = form_rng, rng, is_extreme
        self.free_dimensions, self.row_count = dimension_count, int(rng.integers(4, 9))
        self.specification = Specification([f"row_count = {self.row_count}"])
        self.reusable_terms, self.pending_term = [], None

    def choose_form(self, options):
        return options[self.form_rng.integers(len(options))]

    def assign_name(self, prefix, template):
        """Appends an assignment of `template`, in which NAME stands for the new name."""
        name = f"{prefix}{len(self.specification.lines)}"
        self.specification.lines.append(f"{name} = {template.replace('NAME', name)}")
        return name

    def make_constant(self, value, value_type):
        value = np.asarray(value)
        source = f"({value.item()!r})" if value.ndim == 0 else None
        source = source or self.assign_name("x", f"np.array({value.tolist()})")
        unconstrained = unconstrain(value, value_type)
        return Term(source, value_type, lambda _: unconstrained)

    def draw_values(self, value_type, size=None):
        if value_type == BOOLEAN:
            return self.rng.permutation(size) % 2 == 0
        if value_type == UNIT:
            return np.round(self.rng.uniform(0.05, 0.95, size), 3)
        values = self.rng.normal(size=size)
        return np.round(np.exp(0.7 * values) if value_type == POSITIVE else values, 3)

    def generate_constant(self, value_type):
        if value_type != BOOLEAN and self.form_rng.random() < 0.4:
            return self.make_constant(self.draw_values(value_type), value_type)
        values = self.draw_values(value_type, self.row_count)
        if value_type == REAL and self.is_extreme and self.rng.random() < 0.5:
            values[self.rng.integers(self.row_count)] = self.rng.choice([-40, 40, 100])
        return self.make_constant(values, value_type)

    def draw_prior(self, name):
        """A prior's parameters, and the `Axis` keywords that locate its mass."""
        rng, mean, scale = self.rng, self.draw_values(REAL), self.draw_values(POSITIVE)
        if name == "uniform":
            low, high = np.round([mean - 2 * scale, mean + 3 * scale], 3)
            return (low, high), {"breakpoints": [low, high], "centre": mean, "radius": 20 * scale}
        if name in PRIORS[REAL]:
            scale *= rng.choice([1e-4, 1, 10, 100] if self.is_extreme else [1, 3])
            location = {"centre": mean, "scale": min(scale, 1), "radius": 300 * scale}
            return (mean, scale), location
        if name in ("exponential", "half_normal", "half_cauchy"):
            return (scale * rng.choice([0.01, 1, 100] if self.is_extreme else [1]),), {}
        shapes = [1e-3, 0.02, 0.3] if self.is_extreme else [1.0, 2.0, 5.0]
        a, b = rng.choice(shapes, 2)
        if self.is_extreme and name in ("gamma", "beta") and rng.random() < 0.25:
            centre = -np.log(scale)
            return (1e9, 1e9 * scale), {"centre": centre, "scale": 1e-4, "radius": 0.02}
        parameters = {"gamma": (a, rng.choice([a, scale])), "beta": (a, b), "weibull": (a, scale)}
        return parameters.get(name, (a,)), {"radius": 1e3 + 100 / min(a, b)}

    def add_axis(self, source, value_type, log_density, parameters=(), **location):
        term = Term(source, value_type, lambda values: values[source])
        log_prior = apply_operator("", REAL, log_density, term, *parameters).evaluate
        self.specification.axes.append(Axis(source, log_prior, **location))
        self.specification.monitored.append(term)
        return term

    def declare_variable(self, distribution, parameters, options=""):
        sources = (parameter.source for parameter in parameters)
        return self.assign_name(
            "v", distribution.template.format(*sources, name="NAME", options=options)
        )

    def generate_unknown(self, value_type, *, prior=None, size=None, has_parent=False):
        """A continuous unknown, or for a `size` its name and entries."""
        self.free_dimensions -= size or 1
        prior = prior or self.choose_form(PRIORS[value_type])
        distribution, (parameter_values, location) = DISTRIBUTIONS[prior], self.draw_prior(prior)
        types = distribution.parameter_types
        while has_parent and max(parameter_values) > 1e6:
            parameter_values, location = self.draw_prior(prior)
        parameters = [
            self.make_constant(x, t) for x, t in zip(parameter_values, types, strict=True)
        ]
        if has_parent:
            index = self.form_rng.integers(len(types))
            parameters[index] = self.generate_unknown(types[index])
            location = {"radius": 1e4, "centre": parameter_values[0], "scale": 0.1}
            if value_type != REAL:
                location = {"radius": 1e12}
        name = self.declare_variable(distribution, parameters, f", size={size}" if size else "")
        sources = [f"{name}[{j}]" for j in range(size)] if size else [name]
        entries = [
            self.add_axis(source, value_type, distribution.log_density, parameters, **location)
            for source in sources
        ]
        self.reusable_terms += entries
        return (name, entries) if size else entries[0]

    def generate_walk(self, value_type):
        """A user-defined joint vector of two entries."""
        self.free_dimensions -= 2
        drift = self.draw_values(REAL, 2)
        constructor = "RandomWalk" if value_type == REAL else "GeometricWalk"
        name = self.assign_name("v", f"{constructor}('NAME', drift={drift.tolist()})")
        first = self.add_axis(f"{name}[0]", value_type, lambda u: log_normal(u, drift[0], 0))
        second = self.add_axis(
            f"{name}[1]", value_type, lambda u, first: log_normal(u, first + drift[1], 0), [first]
        )
        self.reusable_terms += [first, second]
        return name, [first, second]

    def generate_simplex(self, has_parent=False):
        """A Dirichlet of three entries, integrated by stick breaking: its name and entries."""
        self.free_dimensions -= 2
        shapes = self.rng.choice([1e-3, 0.1, 0.5] if self.is_extreme else [1.0, 2.0, 4.0], 3)
        source, logs = f"np.array({shapes.tolist()})", np.log(shapes)
        multiplier = self.make_constant(1.0, POSITIVE)
        if has_parent:
            multiplier = self.generate_unknown(POSITIVE, prior="gamma")
            source = f"{multiplier.source} * {source}"
        name = self.assign_name("v", f"gk.Dirichlet('NAME', concentration={source})")
        sticks = [
            self.add_axis(
                f"{name} stick {j}",
                UNIT,
                lambda u, m, j=j: log_beta(u, m + logs[j], m + np.log(shapes[j + 1 :].sum())),
                [multiplier],
                radius=1e12 if has_parent else 1e3 + 100 / shapes.min(),
            )
            for j in range(2)
        ]
        del self.specification.monitored[-2:]
        functions = [
            lambda a, _: log_expit(a),
            lambda a, b: log_expit(-a) + log_expit(b),
            lambda a, b: log_expit(-a) + log_expit(-b),
        ]
        entries = [
            apply_operator(f"{name}[{j}]", POSITIVE, functions[j], *sticks) for j in range(3)
        ]
        self.specification.monitored += entries
        return name, entries

    def add_discrete(self, name, log_mass, parameters, count, *, per_row=False):
        """Registers the unknown `name`, whose values are 0 to `count` - 1."""
        nodes = np.arange(float(count))
        if not per_row:
            return self.add_axis(name, INTEGER, log_mass, parameters, nodes=nodes)
        term = Term(name, INTEGER, lambda values: values[name])
        log_weight = apply_operator("", REAL, log_mass, term, *parameters).evaluate
        self.specification.row_latent = RowLatent(name, lambda _: nodes, log_weight)
        self.specification.monitored.append(term)
        return term

    def generate_discrete(self, prior, parameters, count, *, per_row=False):
        distribution = DISTRIBUTIONS[prior]
        name = self.declare_variable(
            distribution, parameters, ", size=row_count" if per_row else ""
        )
        return self.add_discrete(name, distribution.log_density, parameters, count, per_row=per_row)

    def generate_leaf(self, value_type):
        if self.pending_term:
            term, self.pending_term = self.pending_term, None
            self.reusable_terms.append(term)
            return self.convert_term(term, value_type)
        if self.free_dimensions > 0:
            return self.generate_unknown(value_type)
        return self.convert_term(self.choose_form(self.reusable_terms), value_type)

    def convert_term(self, term, value_type):
        if term.value_type == value_type:
            return term
        signature = value_type, term.value_type
        operator = self.choose_form(
            [x for x in OPERATORS if (x.result_type, x.operand_types[0]) == signature]
        )
        constants = map(self.generate_constant, operator.operand_types[1:])
        return apply_operator(operator.template, value_type, operator.evaluate, term, *constants)

    def generate_term(self, value_type, depth):
        """An expression in which every operation depends on an unknown."""
        if depth <= 0:
            return self.generate_leaf(value_type)
        operator = self.choose_form([x for x in OPERATORS if x.result_type == value_type])
        operands = [self.generate_term(operator.operand_types[0], depth - 1)]
        for operand_type in operator.operand_types[1:]:
            if operand_type == BOOLEAN or self.form_rng.random() < 0.55:
                operands.append(self.generate_constant(operand_type))
            else:
                operands.append(self.generate_term(operand_type, depth - 2))
        term = apply_operator(operator.template, value_type, operator.evaluate, *operands)
        template = self.choose_form(["{}", "{}", "{}", "gk.Deterministic('NAME', {})"])
        term = term._replace(source=self.assign_name("e", template.format(term.source)))
        self.reusable_terms.append(term)
        return term
