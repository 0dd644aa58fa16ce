"""Groups normal variables into blocks, and selects the hyperparameters that move with each."""

from collections.abc import Collection

from gibbskit.expressions.design import is_separable
from gibbskit.gaussian.forms import get_mean, get_precision_unknowns
from gibbskit.gaussian.likelihoods import is_monotone, is_unimodal, split_argument
from gibbskit.gaussian.rows import get_design, get_mean_design, is_row_scaled
from gibbskit.gaussian.system import Block, get_system
from gibbskit.kernel_rule import KernelProposal, KernelRule, Phase
from gibbskit.kernels.augmented_block import (
    SELECTION_REASON,
    AugmentedBlock,
    is_augmentation_faster,
)
from gibbskit.kernels.forward import is_leaf, select_imputed
from gibbskit.kernels.latent_normal import LatentNormal
from gibbskit.kernels.matching import describe_nonconjugacy
from gibbskit.kernels.normal_block import NormalBlock
from gibbskit.kernels.slice import Slice
from gibbskit.mixtures.mixture import list_mixtures
from gibbskit.variables.graph import Graph, group_by_links
from gibbskit.variables.multivariate import MultivariateNormal
from gibbskit.variables.observations import get_pooled_observations
from gibbskit.variables.variable import Variable

WORK_LIMIT = 400
"""Operations of a factorization for each entry of the design, above which a block is split."""
MIN_SPLIT_FRACTION, MAX_SHARED_SIZE = 0.1, 50
# Below these sizes, slice steps are as fast, and compile sooner.
MIN_EFFECT_COUNT, MIN_DESIGN_CELLS, MIN_TRANSPORTED_SIZE = 12, 500, 9
MAX_HYPERPARAMETER_ENTRIES = 32


class NormalBlockRule(KernelRule):
    priority = 70
    phase = Phase.JOINT

    def propose_kernels(self, graph: Graph, variables: list[Variable]) -> list[KernelProposal]:
        kernels = get_normal_kernels(graph, variables)
        proposals = [
            KernelProposal(
                x,
                reason=SELECTION_REASON if isinstance(x, AugmentedBlock) else "",
                claims=x.block.members,
            )
            for x in kernels
        ]
        # A hyperparameter's own kernel only safeguards the joint move, so it should be cheap.
        members = {x for kernel in kernels for x in kernel.block.members}
        factors = members.union(*(graph.children[x] for x in members))
        for x in dict.fromkeys(x for kernel in kernels for x in kernel.hyperparameters):
            if x not in members and factors.issuperset(graph.children[x]):
                reason = describe_nonconjugacy(graph, x)
                proposals += [KernelProposal(Slice(x), reason=reason)] if reason else []
        return proposals


def get_normal_kernels(graph: Graph, variables: list[Variable]) -> list[NormalBlock]:
    key = "normal blocks", tuple(variables)
    return graph.get_or_build(key, lambda: BlockSearch(graph, variables).build_kernels())


def _needs_block(variable: Variable) -> bool:
    """Whether its prior ties together more entries than single-site updates can mix."""
    is_small = (
        variable.has_distribution(MultivariateNormal) and variable.event_size < MIN_EFFECT_COUNT
    )
    return bool(variable.event_shape) and not is_small


class BlockSearch:
    def __init__(self, graph: Graph, variables: list[Variable]) -> None:
        self.graph, self.imputed = graph, select_imputed(graph, variables)
        mixtures = set(list_mixtures(graph))
        self.variables = {
            x: None
            for x in variables
            if x not in mixtures
            and mixtures.isdisjoint(graph.children[x])
            and not is_leaf(graph, x)
        }

    def build_kernels(self) -> list[NormalBlock]:
        graph = self.graph
        candidates = [
            x
            for x in self.variables
            if get_mean(graph, x) is not None and (x.observed is None or x.event_shape)
        ]
        linear = {x for x in candidates if not self.list_other_children([x])}
        regular = [x for x in candidates if _needs_block(x) or self._has_regular_children([x])]
        blocks = [] if linear.issuperset(regular) else self._find_blocks(regular, is_exact=False)
        linear.difference_update(*(block.members for block in blocks))
        blocks += self._find_blocks([x for x in candidates if x in linear], is_exact=True)
        return [self._build_kernel(block) for block in blocks]

    def _build_kernel(self, block: Block) -> NormalBlock:
        hyperparameters = self.select_hyperparameters(block)
        if is_augmentation_faster(self.graph, block, self.imputed):
            return AugmentedBlock.from_block(self.graph, block, hyperparameters)
        kernel_class = LatentNormal if block.other_children else NormalBlock
        return kernel_class((*block.members, *hyperparameters), block)

    def list_other_children(self, members: list[Variable]) -> list[Variable]:
        pairs = ((child, x) for x in members for child in self.graph.children[x])
        return list(
            {child: None for child, x in pairs if get_mean_design(self.graph, child, x) is None}
        )

    def _has_regular_children(self, members: list[Variable]) -> bool:
        """Whether each row's likelihood has one mode in each linear predictor."""
        for child in self.list_other_children(members):
            if not is_unimodal(child):
                return False
            for argument in child.operands:
                if not all(map(is_monotone, split_argument(self.graph, argument, members)[1])):
                    return False
        return True

    def _find_blocks(self, variables: list[Variable], is_exact: bool) -> list[Block]:
        """The largest blocks within the cost limit."""
        graph, blocks = self.graph, []
        links = {
            x: [
                (x, True),
                *((y, get_mean_design(graph, y, x) is not None) for y in graph.children[x]),
            ]
            for x in variables
        }
        for group in group_by_links(links):
            others = self.list_other_children(group)
            if is_exact == bool(others):
                continue
            if not set(others).isdisjoint(group):  # One member is in the precision of another.
                parts = [[x] for x in group]
            elif not self._is_worthwhile(group, others):
                continue
            else:
                parts = _split_group(group)
                block = Block(tuple(group), tuple(others), WORK_LIMIT)
                if any(map(_needs_block, group)) or (not parts and group[0].event_shape):
                    block = Block(tuple(group), tuple(others))
                if get_system(graph, block, self.imputed) is not None:
                    blocks.append(block)
                    continue
            for part in parts:
                blocks += self._find_blocks(part, is_exact)
        return blocks

    def _is_worthwhile(self, group: list[Variable], others: list[Variable]) -> bool:
        graph, first = self.graph, group[0]
        if not others:  # One variable of independent entries has a conjugate kernel.
            designs = (
                get_mean_design(graph, child, first) or {} for child in graph.children[first]
            )
            is_separate = all(is_separable(sum(map(abs, x.values()))) for x in designs)
            has_vectors = any(x.event_shape for x in (first, *graph.children[first]))
            return len(group) > 1 or has_vectors or not is_separate
        if any(map(_needs_block, group)):
            return True
        if not self._has_regular_children(group):
            return False
        scales = (y for x in group for y in get_precision_unknowns(x) if y in self.variables)
        if any(scale.size > MAX_HYPERPARAMETER_ENTRIES for scale in scales):
            return False  # Local scales, as in a horseshoe, must move with their coefficients.
        multipliers = self._find_multipliers(group, others)
        if sum(x.size for x in group if x.parents or multipliers) >= MIN_EFFECT_COUNT:
            return True
        # Without effects, a gradient-based block also moves any further parameters jointly.
        rows = sum(len(get_pooled_observations(graph, x, x in self.imputed).rows) for x in others)
        size, members = sum(x.size for x in group), set(group)
        return (
            size > 1
            and rows * size >= MIN_DESIGN_CELLS
            and rows > size
            and all(x.parents <= members for x in others)
            and all(sum(bool(node.unknowns) for node in x.operands) == 1 for x in others)
        )

    def _find_multipliers(
        self, members: Collection[Variable], others: Collection[Variable]
    ) -> set[Variable]:
        graph, keys = self.graph, set[object]()
        for member in members:
            for child in graph.children[member]:
                if child not in others:
                    keys.update(get_mean_design(graph, child, member) or ())
                    continue
                for argument in child.operands:
                    for node in split_argument(graph, argument, [member])[0]:
                        keys.update(get_design(graph, node, member, node.size) or ())
        return {x for key in keys for x in getattr(key, "unknowns", ())}

    def select_hyperparameters(self, block: Block) -> list[Variable]:
        """The continuous parents of the block's normal densities, if any shapes its prior."""
        graph, members, others = self.graph, set(block.members), block.other_children
        designs = (get_mean_design(graph, y, x) for x in members for y in graph.children[x])
        is_curve = any(map(is_row_scaled, filter(None, designs)))
        if sum(len(x.free) for x in members) < MIN_TRANSPORTED_SIZE and not is_curve:
            return []
        coupled = self._find_multipliers(members, others).union(*(x.parents for x in members))
        children = {child for x in members for child in graph.children[x]}.difference(others)
        parents = coupled.union(*(child.parents for child in children)) - members
        selected, size = [], 0
        for x in sorted((x for x in self.variables if x in parents), key=lambda x: x.size):
            is_continuous = not (x.support.integer or x.distribution.has_point_mass)
            has_transform = x.support.rule is None or x.support.get_event_transform()
            is_movable = is_continuous and has_transform and x.observed is None
            limits = (getattr(limit, "unknowns", ()) for limit in x.build_limits())
            is_movable = is_movable and all(map(members.isdisjoint, limits))
            if is_movable and not (x.event_shape and x.support.rule is None):
                size += x.size
                selected += [x] * (size <= MAX_HYPERPARAMETER_ENTRIES)
        return selected if coupled.intersection(selected) else []


def _split_group(group: list[Variable]) -> list[list[Variable]]:
    """The largest variable and the rest; or, if none dominates, two halves.

    Small variables join both parts, as the intercept must for crossed factors to mix in linear time
    (Papaspiliopoulos, Roberts and Zanella 2020).
    """
    largest = max(group, key=lambda variable: variable.size)
    if len(group) == 1:
        return []
    if largest.size < MIN_SPLIT_FRACTION * sum(variable.size for variable in group):
        return [group[: len(group) // 2], group[len(group) // 2 :]]
    rest = [x for x in group if x is not largest]
    small = {x for x in rest if x.size <= MAX_SHARED_SIZE}
    if len(small) == len(rest) or sum(x.size for x in small) > 2 * MAX_SHARED_SIZE:
        small = set()
    return [[x for x in group if x is largest or x in small], rest]
