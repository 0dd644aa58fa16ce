"""Rules select the default kernels. Test rules are registered by an installed plugin."""

import attrs
import numpy as np
import pytest

import gibbskit as gk
from gibbskit.sampling.plan import build_plan

mu = gk.Normal("mu", mean=0, sd=1)
sigma = gk.HalfNormal("sigma", sd=1)
y = gk.Normal("y", mean=mu, sd=sigma, observed=[0.3, 0.9, 1.1])
MODEL = gk.Model(y)
PLUGIN = """
import gibbskit as gk
RULES = []
@gk.hookimpl
def gibbskit_kernel_rules(): return RULES
"""


@attrs.frozen
class Walk(gk.Kernel):
    variable: gk.Variable

    def step(self, state, rng):
        old_value, old_log_density = state[self.variable], state.log_conditional(self.variable)
        state[self.variable] = old_value + rng.normal()
        if state.log_conditional(self.variable) - old_log_density < np.log(rng.random()):
            state[self.variable] = old_value


class FunctionRule(gk.KernelRule):
    def __init__(self, function, priority=100):
        self.function, self.priority = function, priority

    def propose_kernels(self, graph, variables):
        return self.function(variables)


@pytest.fixture
def install_rules(install_plugin):
    def install(*rules, package="aaa"):
        install_plugin(package, PLUGIN)
        __import__(package).RULES += rules

    return install


def list_kernels(model, kernels=()):
    return [line.split(" (")[0].split(", ")[0] for line in model.explain(kernels).splitlines()]


def test_plugin_rule_selects_kernel_and_is_named(install_rules):
    install_rules(FunctionRule(lambda variables: [Walk(x) for x in variables if x is mu]))
    lines = MODEL.explain().splitlines()
    assert lines[0] == "mu: Walk (selected by FunctionRule of aaa)"
    assert lines[1].startswith("sigma: Slice (not conjugate")
    assert "selected by" not in lines[1]
    gk.testing.check_sampler(MODEL)


def test_rule_receives_only_unclaimed_variables(install_rules):
    received = []
    rules = [FunctionRule(lambda x: received.append(x) or [], priority) for priority in (30, 100)]
    install_rules(*rules)
    MODEL.explain()
    MODEL.explain([Walk(sigma)])
    assert [[x.name for x in call] for call in received] == [["mu", "sigma"], ["sigma"], ["mu"]]


def test_ties_are_ordered_by_package_name(install_rules):
    for package in "bbb", "aaa":
        install_rules(FunctionRule(lambda variables: map(Walk, variables)), package=package)
    assert MODEL.explain().count("of aaa") == len(MODEL.explain().splitlines()) == 2


def test_kernels_argument_overrides_rules(install_rules):
    install_rules(FunctionRule(lambda variables: [Walk(mu)]))
    assert list_kernels(MODEL, [gk.kernels.Slice(mu)]) == ["sigma: Slice", "mu: Slice"]


def test_auxiliary_move_follows_default_kernel(install_rules):
    install_rules(FunctionRule(lambda _: [gk.KernelProposal(Walk(mu), reason="extra", claims=[])]))
    assert list_kernels(MODEL) == ["mu: Conjugate", "mu: Walk", "sigma: Slice"]
    assert "(extra; selected by FunctionRule of aaa)" in MODEL.explain()


def test_missing_entries_are_not_integrated_out_if_another_kernel_updates_them(install_rules):
    incomplete = gk.Normal("y", mean=mu, sd=1, observed=[0.3, np.nan])
    graph = gk.Model(incomplete).graph
    assert build_plan(graph, []).imputed == {incomplete}
    install_rules(FunctionRule(lambda _: [gk.KernelProposal(gk.kernels.Slice("y"), claims=[])]))
    assert not build_plan(graph, []).imputed


def test_rule_can_select_partition_kernel(install_rules):
    install_rules(FunctionRule(lambda variables: map(gk.kernels.Collapsed, variables)))
    mixture = gk.Mixture("m", gk.PoissonGamma(shape=1, rate=1), observed=[1, 2, 9])
    assert list_kernels(gk.Model(mixture)) == ["m: Collapsed"]


def test_partition_and_values_of_latent_mixture_are_claimed_separately():
    mixture = gk.Mixture("m", gk.NormalKnownVariance(mean=0, sd=3, noise_sd=1), size=3)
    model = gk.Model(gk.Normal("y", mean=mixture, sd=1, observed=[1, 2, 9]))
    assert list_kernels(model) == ["m: Slice", "m: Instantiated", "m: SplitMerge"]
    assert list_kernels(model, [gk.kernels.Collapsed("m")]) == ["m: Slice", "m: Collapsed"]
    expected = ["m: Instantiated", "m: SplitMerge", "m: Metropolis"]
    assert list_kernels(model, [gk.kernels.Metropolis("m")]) == expected


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda _: 1 / 0, "ZeroDivisionError"),
        (lambda _: (1 / 0 for _ in range(1)), "ZeroDivisionError"),
        (lambda _: None, "must return a list of kernels; got None"),
        (lambda _: Walk(mu), "must return a list of kernels"),
        (lambda _: [Walk], "must be a Kernel instance"),
        (lambda _: [Walk(y)], "'y': it is observed"),
        (lambda _: [Walk(gk.Normal("other", mean=0, sd=1))], "'other' is not in the model"),
        (lambda _: [gk.kernels.Enumerate(mu)], "Enumerate cannot update 'mu'"),
        (lambda _: [gk.KernelProposal(Walk(mu), claims=[sigma])], "claims has 'sigma'"),
    ],
)
def test_invalid_rule_raises_with_rule_and_package(install_rules, function, cause):
    install_rules(FunctionRule(function))
    with pytest.raises(ValueError, match=f"FunctionRule of aaa 1.2 failed: .*{cause}"):
        MODEL.explain()


@pytest.mark.parametrize(
    ("rule", "cause"),
    [(FunctionRule, "instances of KernelRule"), (FunctionRule(list, "high"), "priority")],
)
def test_invalid_registration_warns(install_rules, rule, cause):
    install_rules(rule)
    with pytest.warns(gk.registry.PluginWarning, match=f"aaa 1.2 .*{cause}"):
        assert list_kernels(MODEL) == ["mu: Conjugate", "sigma: Slice"]


def test_builtin_priorities_are_distinct_and_below_100():
    entries = [x for x in gk.registry.list_kernel_rules() if x.package == "gibbskit"]
    priorities = {entry.instance.priority for entry in entries}
    assert len(priorities) == len(entries)
    assert max(priorities) < 100
