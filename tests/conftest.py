import sys

import pytest

import gibbskit as gk


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    """Installs a module, and its distribution's metadata, on the import path."""

    def install(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        (metadata_directory := tmp_path / f"{name}-1.2.dist-info").mkdir()
        (metadata_directory / "METADATA").write_text(f"Name: {name}\nVersion: 1.2\n")
        (metadata_directory / "entry_points.txt").write_text(f"[gibbskit]\nsame_name = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)
        sys.modules.pop(name, None)
        gk.registry.entries.cache_clear()

    yield install
    gk.registry.entries.cache_clear()
