"""Arrays of any number of dimensions behave as NumPy's do, in evaluation, code and analysis."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import gibbskit as gk
from gibbskit.expressions.codegen import CodeGenerator
from gibbskit.expressions.design import build_designs
from gibbskit.variables.graph import Graph

RNG = np.random.default_rng(0)
SHAPES = {"a": (3,), "b": (4,), "m": (3, 4), "s": (4, 4), "t": (2, 3, 4), "c": ()}
VARIABLES = {name: gk.Normal(name, mean=0, sd=1, size=shape) for name, shape in SHAPES.items()}
VARIABLES |= {
    "k": gk.DiscreteUniform("k", low=0, high=2),
    "z": gk.DiscreteUniform("z", low=0, high=2, size=5),
    "w": gk.DiscreteUniform("w", low=0, high=3, size=5),
}
GRAPH = Graph(VARIABLES.values())
DRAWS = {
    name: RNG.normal(size=(6, *x.shape)) if name in SHAPES else RNG.integers(3, size=(6, *x.shape))
    for name, x in VARIABLES.items()
}
DATA = {"X": RNG.normal(size=(5, 3)), "x": RNG.normal(size=5), "j": np.array([3, 0, 0, 2, 1])}

AFFINE = [
    "a[:, None] - b", "2 * m + b", "t + a[:, None]", "m.T", "t.T", "np.transpose(t, (1, 0, 2))",
    "m[1]", "m[:, 2]", "m[-1, 1:]", "t[..., ::2]", "t[1, None, :, j]", "m[[0, 2], [1, 3]]",
    "t[[0, 1], :, [3, 2]]", "t[:, np.array([[0], [2]]), [0, 1, 3]]", "b[j.reshape(1, 5)]",
    "x[:, None] * b", "(x[:, None] * c) + b", "m.reshape(2, 6)", "m.sum()", "m.sum(axis=0)",
    "t.sum(axis=(0, 2))", "t.mean(axis=-1, keepdims=True) - t", "a.mean()", "np.sum(t, axis=1)",
    "X @ a", "X @ m", "m.T @ X.T", "a @ X.T", "X @ t", "np.stack([a, 2 * a, X[0]], axis=1)",
    "np.concatenate([a, [0.5], b])", "np.concatenate([m, a[:, None]], axis=1)", "b[:2] + [c, 1]",
    "c + [[c, 0], [a[1], -c]]", "np.cumsum(b)", "np.cumsum(t, axis=1)", "np.cumsum(m)",
    "np.diag(a)", "np.diag(s)", "np.where(X[:4].T > 0, m, b)",
    "np.concatenate([np.zeros((1, 4)), m])",
]  # fmt: skip
NONLINEAR = [
    "b * (a[:, None] - b)", "m @ b", "a @ m", "m @ s", "b @ b", "t @ s", "m[k]", "m[z, j]",
    "m[z, w]", "m[z]", "t[1, z, :]", "m[:, w]", "(m * b)[z].sum(axis=1)",
    "np.stack([c, a[0], 3.0])[z]", "(m[:, None, :] * s).sum(axis=-1)", "np.clip(m, -0.5, b**2)",
    "np.square(m)", "np.logaddexp(m, b)", "np.linalg.inv(s)", "np.linalg.inv(t @ m.T) @ a",
    "softmax(b)", "softmax(m, axis=0)", "softmax(X @ m)", "ndtr(m)", "logit(ndtr(t))",
    "np.log(softmax(300 * b)[1] + 1e-300)",
]  # fmt: skip


def build_expression(code):
    functions = {"np": np, "softmax": gk.softmax, "ndtr": gk.ndtr, "logit": gk.logit}
    return eval(code, functions | DATA | VARIABLES)


def compute_with_numpy(code, arrays):
    functions = {"np": np, "ndtr": special.ndtr, "logit": special.logit}
    functions["softmax"] = lambda x, axis=-1: special.softmax(x, axis)
    return np.asarray(eval(code, functions | DATA | arrays))


@pytest.mark.parametrize("code", AFFINE + NONLINEAR)
def test_values_and_generated_code_match_numpy(code):
    node = build_expression(code)
    expected = [compute_with_numpy(code, {k: x[d] for k, x in DRAWS.items()}) for d in range(6)]
    assert node.shape == expected[0].shape
    values = {name: x.reshape(2, 3, -1).astype(float) for name, x in DRAWS.items()}
    expected = np.reshape(expected, (2, 3, -1))
    np.testing.assert_allclose(node.evaluate(values), expected, atol=1e-9)
    rows = np.arange(node.size)[::-1]
    generator = CodeGenerator(GRAPH, rows)
    formula = generator.build_formula(generator.emit_entry(node))
    state = GRAPH.flatten({name: x[0, 0] for name, x in values.items()})
    actual = [formula.evaluate_at(state, i) for i in range(node.size)]
    np.testing.assert_allclose(actual, expected[0, 0, rows], atol=1e-9)


@pytest.mark.parametrize("code", AFFINE + NONLINEAR)
def test_reads_cover_every_entry_that_changes_a_row(code):
    node = build_expression(code)
    generator = CodeGenerator(GRAPH, np.arange(node.size))
    generator.emit_entry(node)
    values = {name: x[0].ravel().astype(float) for name, x in DRAWS.items()}
    for variable in node.unknowns:
        reads = generator.reads[variable]
        assert reads
        if all(read is not None for read in reads):
            for entry in range(variable.size):
                changed = values[variable.name].copy()
                changed[entry] = (changed[entry] + 1) % 3
                differs = node.evaluate(values | {variable.name: changed}) != node.evaluate(values)
                assert (np.equal(reads, entry).any(axis=0) >= differs).all()


@pytest.mark.parametrize("code", AFFINE)
def test_design_matrices_reproduce_an_affine_expression(code):
    node = build_expression(code)
    values = {name: x[0].ravel() for name, x in DRAWS.items()}
    designs = build_designs(node)
    assert designs.keys() == node.unknowns
    offset = node.evaluate({name: 0.0 * x for name, x in values.items()})
    linear = sum(matrix @ values[variable.name] for variable, matrix in designs.items())
    np.testing.assert_allclose(offset + linear, node.evaluate(values), atol=1e-9)


@pytest.mark.parametrize("code", NONLINEAR)
def test_nonlinear_expression_lacks_a_design_matrix(code):
    node = build_expression(code)
    assert build_designs(node).keys() < node.unknowns


@pytest.mark.parametrize("code", AFFINE + NONLINEAR)
def test_rebuilding_keeps_shape_and_values(code):
    node, values = build_expression(code), {k: x[0].ravel() * 1.0 for k, x in DRAWS.items()}

    def rebuild(x):
        return x if x.is_variable else x.rebuild(*map(rebuild, x.operands))

    assert rebuild(node).shape == node.shape
    np.testing.assert_array_equal(rebuild(node).evaluate(values), node.evaluate(values))


CELL = gk.Normal("cell", mean=0, sd=1, coords={"age": ["young", "old"], "region": [3, 1, 2]})
CELL_VALUES = {"cell": np.arange(6.0)}


def test_labelled_axes_are_matched_by_label():
    frame = pd.DataFrame({"age": ["old", "young"], "region": [1, 2]})
    for node in CELL[frame.age, frame.region], CELL.T[gk.Data("region", frame.region), frame.age]:
        np.testing.assert_array_equal(node.evaluate(CELL_VALUES), [4, 2])
    assert CELL["old"].labels.tolist() == [3, 1, 2]
    assert CELL.sum(axis=1)["old"].evaluate(CELL_VALUES) == 12
    assert (CELL - CELL.mean(axis=0))[:, 3].labels.name == "age"
    assert repr(CELL["old", 3]) == "cell[old, 3]"
    with pytest.raises(ValueError, match=r"axis 0 of cell.*'Old'"):
        CELL["Old", 3]
    with pytest.raises(ValueError, match="different orders"):
        CELL + gk.Normal("other", mean=0, sd=1, index=[1, 2, 3])


def test_frame_times_coefficients_matches_columns_by_name():
    frame = pd.DataFrame({"old": [1.0, 0.0], "young": [0.0, 2.0]}, index=["p", "q"])
    np.testing.assert_array_equal((frame @ CELL[:, 1]).evaluate(CELL_VALUES), [4, 2])
    np.testing.assert_array_equal((frame @ CELL)["q"].evaluate(CELL_VALUES), [0, 2, 4])
    pd.testing.assert_frame_equal(frame @ frame.T, frame.dot(frame.T))


def test_column_of_data_is_a_vector_unless_only_a_matrix_broadcasts():
    a, b, column = VARIABLES["a"], VARIABLES["b"], np.ones((3, 1))
    assert (column * a).shape == (column * VARIABLES["c"] + a).shape == (3,)
    assert (column * b).shape == (3, 4)
    assert (column * a[None, :]).shape == (3, 3)
    with pytest.raises(ValueError, match=r"vector\[None, :\]"):
        gk.Normal("y", mean=column - a, sd=1, observed=np.zeros((3, 3)))


@pytest.mark.parametrize(
    ("variable", "batch_shape", "event_shape"),
    [
        (gk.Normal("v", mean=np.zeros(4), sd=1, size=(2, 4)), (2, 4), ()),
        (gk.Poisson("v", rate=1, observed=np.ones((2, 3, 4))), (2, 3, 4), ()),
        (gk.Dirichlet("v", concentration=np.ones((2, 3))), (2,), (3,)),
        (gk.Dirichlet("v", concentration=np.ones(3), size=5), (5,), (3,)),
        (gk.Dirichlet("v", concentration=1, size=3), (), (3,)),
        (gk.Dirichlet("v", concentration=np.ones((4, 2)), index=["p", "q"]), (4,), (2,)),
        (gk.Dirichlet("v", concentration=[1, 2], coords={"site": [*"abc"]}), (3,), (2,)),
        (gk.Dirichlet("v", concentration=[1, 2], observed=[[0.5, 0.5]] * 3), (3,), (2,)),
        (gk.Categorical("v", probabilities=np.full((2, 5, 4), 0.25)), (2, 5), ()),
    ],
)
def test_batch_and_event_shapes(variable, batch_shape, event_shape):
    assert (variable.batch_shape, variable.event_shape) == (batch_shape, event_shape)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: VARIABLES["m"] + VARIABLES["a"], r"m with shape \(3, 4\) and a with shape \(3,\)"),
        (lambda: VARIABLES["m"][0, 0, 0], r"3 keys.*\(3, 4\)"),
        (lambda: VARIABLES["m"][:, 4], "axis 1 of m.*0 to 3"),
        (lambda: VARIABLES["m"] @ VARIABLES["a"], "transposed"),
        (lambda: np.stack([VARIABLES["a"], VARIABLES["b"]]), r"\(3,\), \(4,\)"),
        (lambda: np.linalg.inv(VARIABLES["m"]), "square"),
        (lambda: gk.Normal("y", mean=VARIABLES["m"], sd=1, observed=np.ones(4)), "disagree"),
        (lambda: gk.Normal("y", mean=VARIABLES["m"], sd=1, size=(4, 3)), "disagree"),
        (lambda: gk.Poisson("y", rate=1, observed=[[1, 2], [3, -4]]), "row 1, column 1 is -4"),
    ],
)
def test_invalid_shapes_raise(build, message):
    with pytest.raises(ValueError, match=message):
        build()
