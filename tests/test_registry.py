"""Plugin discovery, with a module and its metadata installed on the import path."""

import pytest

import gibbskit as gk

PLUGIN_TEMPLATE = """
import gibbskit as gk
class {0}(gk.PoissonGamma): pass
class Walk(gk.kernels.Slice): pass
class LogGamma(gk.Gamma): pass
@gk.hookimpl
def gibbskit_families(): return [{0}]
@gk.hookimpl
def gibbskit_kernels(): return [Walk]
@gk.hookimpl
def gibbskit_variables(): return [LogGamma]
"""


def test_each_kind_is_found_with_its_origin(install_plugin):
    install_plugin("aaa", PLUGIN_TEMPLATE.format("ARCounts"))
    assert gk.registry.families()["ar-counts"].__module__ == "aaa"
    assert gk.registry.kernels()["walk"].__module__ == "aaa"
    assert gk.registry.variables()["log-gamma"].__module__ == "aaa"
    origins = {entry.name: (entry.package, entry.version) for entry in gk.registry.entries()}
    assert origins["ar-counts"] == ("aaa", "1.2")
    assert origins["poisson-gamma"][0] == "gibbskit"


def test_a_plugin_does_not_override_a_built_in(install_plugin):
    install_plugin("aaa", PLUGIN_TEMPLATE.format("Alternative"))
    model = gk.Model(gk.Poisson("y", rate=gk.Gamma("rate", shape=2, rate=1), observed=[1, 2]))
    assert "PoissonGamma" in model.explain()
    assert gk.registry.families()["alternative"] in gk.registry.list_conjugate_families()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_installed", "not_installed"),
        ("import sys; sys.exit(3)", "SystemExit: 3"),
        (PLUGIN_TEMPLATE.format("A").replace("return [Walk]", "raise SystemExit"), "SystemExit"),
        ("def (", "SyntaxError"),
        ("def gibbskit_families(): return []", "hookimpl"),
        (
            PLUGIN_TEMPLATE.format("A").replace("gibbskit_kernels", "gibbskit_kernel"),
            "gibbskit_kernel",
        ),
        (PLUGIN_TEMPLATE.format("A").replace("[Walk]", "[LogGamma]"), "subclasses of Kernel"),
        (PLUGIN_TEMPLATE.format("A").replace("[Walk]", "1 / 0"), "ZeroDivisionError"),
    ],
)
def test_invalid_plugin_warns_and_others_load(install_plugin, source, cause):
    install_plugin("aaa", source)
    install_plugin("bbb", PLUGIN_TEMPLATE.format("Valid"))
    with pytest.warns(gk.registry.PluginWarning, match=f"aaa 1.2 .*{cause}") as caught:
        names = set(gk.registry.families())
    assert len(caught) == 1
    assert {"valid", "poisson-gamma"} <= names
    assert "a" not in names


@pytest.mark.parametrize("metadata", [None, b"", b"Version: 1.2\n", b"Name: \xff\n"])
def test_invalid_metadata_warns_with_the_plugin_name(install_plugin, tmp_path, metadata):
    install_plugin("aaa", PLUGIN_TEMPLATE.format("A"))
    install_plugin("bbb", PLUGIN_TEMPLATE.format("Valid"))
    path = tmp_path / "aaa-1.2.dist-info" / "METADATA"
    path.unlink()
    if metadata is not None:
        path.write_bytes(metadata)
    with pytest.warns(gk.registry.PluginWarning, match="plugin aaa .*METADATA"):
        assert {"valid", "poisson-gamma"} <= set(gk.registry.families())


def test_a_name_conflict_raises_only_when_the_name_is_used(install_plugin):
    install_plugin("aaa", PLUGIN_TEMPLATE.format("Duplicate"))
    install_plugin("bbb", PLUGIN_TEMPLATE.format("Duplicate"))
    assert dict(gk.registry.families())["poisson-gamma"] is gk.PoissonGamma
    with pytest.raises(ValueError, match=r"aaa 1\.2 .* and bbb 1\.2"):
        gk.registry.families()["duplicate"]
