"""Builds and runs the nested integral for rows that have the same latent slots."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from gibbskit.analysis.latents import steps
from gibbskit.analysis.latents.entry_priors import (
    build_chain_rule_term,
    build_state_conditional,
    is_hidden_chain,
)
from gibbskit.analysis.latents.mixture_prior import build_cluster_step
from gibbskit.analysis.latents.ownership import Slot
from gibbskit.analysis.latents.quadrature import Quadrature
from gibbskit.analysis.latents.steps import Integrand, are_compiled, link_step
from gibbskit.analysis.latents.summation import Summation
from gibbskit.analysis.latents.thresholds import (
    Threshold,
    collect_unknowns,
    emit_region,
    find_thresholds,
)
from gibbskit.compiler import Call, PassedByReference
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.mixtures.mixture import Mixture
from gibbskit.numerics.transforms import Identity
from gibbskit.trace.posterior_draws import PosteriorDraws
from gibbskit.trace.replay import States
from gibbskit.variables.factors import emit_log_density
from gibbskit.variables.partial_rows import build_marginal_log_density
from gibbskit.variables.variable import Variable


class Terms(NamedTuple):
    log_likelihoods: np.ndarray
    """By row and draw."""
    is_accurate: np.ndarray
    """By row: whether its latents were integrated out accurately in every draw."""
    evaluation_count: float
    """The total number of integrand evaluations."""


def emit_row_density(
    generator: CodeGenerator,
    variable: Variable,
    *,
    reads_state: bool = False,
    unconstrained: bool = False,
) -> str:
    """Code for the normalised log density of a row, valid at any values of the unknowns.

    Unless it `reads_state`, it is the density of the row's observed entries.
    """
    if variable.has_partial_rows and not reads_state:
        return generator.emit_entry(build_marginal_log_density(variable))
    reads_state = reads_state or variable.support.is_vector
    observed = None if reads_state else variable.evaluate({})[generator.rows]
    targets = generator.state_layout.positions
    return emit_log_density(
        generator, variable, observed, targets, normalized=True, unconstrained=unconstrained
    )


@attrs.frozen(eq=False)
class RowIntegral:
    """p(row | shared unknowns, sibling rows), as a ratio of two integrals if there are siblings."""

    fit: PosteriorDraws
    target: Variable
    latents: list[Slot]
    siblings: list[Slot]

    def evaluate(self, states: States, draws: np.ndarray, rows: np.ndarray) -> Terms:
        registers = np.zeros(steps.REGISTER_COUNT)
        builder = _StepBuilder(self, rows, states.values, registers)
        target = builder.link_factor(Slot(self.target, np.arange(self.target.row_count)))
        siblings = [builder.link_factor(slot) for slot in self.siblings]
        terms = _run_integral(
            builder.link_integral([target, *siblings]), states, draws, len(rows), registers
        )
        if not siblings:
            return terms
        evidence = _run_integral(
            builder.link_integral(siblings), states, draws, len(rows), registers
        )
        with np.errstate(invalid="ignore"):
            ratios = np.fmax(terms.log_likelihoods - evidence.log_likelihoods, -np.inf)
        count = terms.evaluation_count + evidence.evaluation_count
        return Terms(ratios, terms.is_accurate & evidence.is_accurate, count)

    def select_thresholds(self, variable: Variable) -> list[Threshold]:
        """The thresholds in the density of `variable` that a continuous latent can cross."""
        continuous = {x for x, _ in self.latents if not x.support.integer}
        thresholds = find_thresholds(variable)
        return [x for x in thresholds if not continuous.isdisjoint(collect_unknowns(x))]


@attrs.frozen(eq=False)
class _StepBuilder:
    integral: RowIntegral
    rows: np.ndarray
    values: np.ndarray
    registers: np.ndarray

    def build_formula(self, slot: Slot, unconstrained: bool = False) -> Any:
        """Returns the slot's log density and its region."""
        generator = CodeGenerator(self.integral.fit.graph, slot.entries[self.rows])
        reads_state = bool(slot.variable.unknowns) and slot.variable is not self.integral.target
        options = {"reads_state": reads_state, "unconstrained": unconstrained}
        density = emit_row_density(generator, slot.variable, **options)
        thresholds = self.integral.select_thresholds(slot.variable)
        region = emit_region(generator, slot.variable, thresholds)
        return generator.build_formula(f"{density}, {region}")

    def build_entry_formula(self, slot: Slot) -> Any:
        """Like `build_formula`, for an entry of a vector, given those that no inner level sets."""
        variable, entries = slot.variable, slot.entries[self.rows]
        if is_hidden_chain(variable):
            generator = CodeGenerator(self.integral.fit.graph, entries)
            density = generator.emit_entry(build_state_conditional(variable))
            return generator.build_formula(f"{density}, 0.0")
        generator = CodeGenerator(self.integral.fit.graph, entries // variable.event_size)
        density = generator.emit_entry(build_chain_rule_term(variable, entries))
        region = emit_region(generator, variable, self.integral.select_thresholds(variable))
        return generator.build_formula(f"{density}, {region}")

    def link_factor(self, slot: Slot) -> Any:
        return link_step(steps.FactorStep(self.build_formula(slot), self.values, self.registers))

    def link_latent(self, slot: Slot, formula: Any) -> Any:
        graph, variable, entries = self.integral.fit.graph, slot.variable, slot.entries[self.rows]
        is_corrected = variable in graph.corrections
        transform = variable.support.get_transform(is_corrected)
        nodes = graph.corrections.get(variable, variable), variable
        generator = CodeGenerator(graph, entries)
        step = steps.LatentStep(
            formula=formula,
            limits=generator.build_formula(
                ", ".join(map(generator.emit_entry, variable.build_limits()))
            ),
            transform=Identity() if variable.support.integer else transform,
            positions=np.column_stack([graph.positions[node][entries] for node in nodes]),
            values=self.values,
            registers=self.registers,
            saved=np.zeros(2),
        )
        return link_step(step)

    def link_integral(self, factors: list[Any]) -> Any:
        """The integral of the product of `factors` over all latents."""
        integral, inner = self.integral, factors[0]
        for factor in factors[1:]:
            inner = link_step(steps.ProductStep(inner, factor, self.registers), inner, factor)
        variables = [integral.target, *(x for x, _ in integral.latents + integral.siblings)]
        is_smooth = not any(integral.select_thresholds(x) for x in variables)
        for slot in reversed(_order_latents(integral.latents)):
            inner = self.link_level(slot, inner, is_smooth)
        return inner

    def link_level(self, slot: Slot, inner: Any, is_smooth: bool) -> Any:
        """The integral of `inner` over the latent in `slot`."""
        fit, variable, registers = self.integral.fit, slot.variable, self.registers
        if variable.event_shape:
            return self.link_value_integral(slot, self.build_entry_formula(slot), inner, is_smooth)
        if not isinstance(variable, Mixture):
            formula = self.build_formula(slot, unconstrained=variable in fit.graph.corrections)
            return self.link_value_integral(slot, formula, inner, is_smooth)
        entries = slot.entries[self.rows]
        cluster_step = build_cluster_step(fit, variable, entries, self.values, registers)
        level = self.link_value_integral(slot, cluster_step.predictive, inner, is_smooth)
        cluster = link_step(cluster_step)
        return link_step(Summation(Integrand(cluster, level, registers)), cluster, level)

    def link_value_integral(self, slot: Slot, formula: Any, inner: Any, is_smooth: bool) -> Any:
        """The integral of `inner` over the value in `slot`, whose log prior is `formula`."""
        variable, registers = slot.variable, self.registers
        latent = self.link_latent(slot, formula)
        integrand = Integrand(latent, inner, registers)
        step = (
            Summation(integrand) if variable.support.integer else Quadrature(integrand, is_smooth)
        )
        return link_step(step, latent, inner)


def _order_latents(latents: list[Slot]) -> list[Slot]:
    """Outermost first: parents before children, and otherwise integers before reals.

    Each continuous integrand is then one component of a mixture, not a multimodal sum.
    """
    remaining, ordered = list(latents), []
    while remaining:
        pending = {slot.variable for slot in remaining}
        ready = (
            index
            for index, (variable, _) in enumerate(remaining)
            if variable.support.integer and variable.parents.isdisjoint(pending)
        )
        ordered.append(remaining.pop(next(ready, 0)))
    return ordered


@attrs.frozen(eq=False)
class _DrawLoop(PassedByReference):
    integral: Any
    states: States
    draws: np.ndarray
    registers: np.ndarray
    out: np.ndarray
    is_accurate: np.ndarray
    evaluation_count: np.ndarray

    def run(self) -> None:
        registers = self.registers
        for draw in range(len(self.states.flat)):
            self.states.restore_draw(draw)
            registers[steps.DRAW] = self.draws[draw]
            for row in range(len(self.out)):
                registers[steps.ROW], registers[steps.EVALUATIONS] = row, 0.0
                self.integral.run()
                self.out[row, draw] = registers[steps.LOG_VALUE]
                self.is_accurate[row] &= registers[steps.IS_ACCURATE] != 0
                self.evaluation_count[0] += registers[steps.EVALUATIONS]


def _run_integral(
    integral: Any, states: States, draws: np.ndarray, row_count: int, registers: np.ndarray
) -> Terms:
    out, is_accurate = np.empty((row_count, len(states.flat))), np.ones(row_count, bool)
    loop = _DrawLoop(integral, states, draws, registers, out, is_accurate, np.zeros(1))
    Call(_DrawLoop.run, loop, compile=are_compiled(integral))()
    return Terms(out, is_accurate, float(loop.evaluation_count[0]))
