"""Every call computes a digest, even with a warm cache, so its traversal must stay small."""

import pytest

import gibbskit as gk
from gibbskit.compiler import digest


@pytest.mark.parametrize(
    "family", [gk.CategoricalDirichlet, gk.NormalGamma, gk.NormalInverseWishart, gk.Product]
)
def test_digest_of_a_family_does_not_traverse_pandas(family):
    builder = digest._DigestBuilder()
    builder.visit_value(family)
    builder.compute_hash()
    modules = {str(getattr(x, "__module__", "")) for _, x in builder.visited.values()}
    assert not [name for name in modules if name.startswith("pandas")]
