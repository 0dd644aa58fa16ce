import io
import sys
import types

import pytest

from gibbskit.sampling import progress
from tests.sampling.runs import IGNORE_CONVERGENCE_WARNINGS, build_combined_model

pytestmark = IGNORE_CONVERGENCE_WARNINGS


@pytest.mark.parametrize("stream_kind", ["no isatty", "closed", "none"])
def test_nonstandard_stderr_disables_progress_bar(stream_kind, monkeypatch):
    writes, closed_stream = [], io.StringIO()
    closed_stream.close()
    streams = {"no isatty": types.SimpleNamespace(write=writes.append), "closed": closed_stream}
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", streams.get(stream_kind))
    assert build_combined_model().sample(5, rng=1).shape == (4, 5)
    assert writes == []


def test_a_requested_bar_needs_only_write(monkeypatch):
    writes = []
    monkeypatch.setattr(sys, "stderr", types.SimpleNamespace(write=writes.append))
    build_combined_model().sample(5, rng=1, progress=True)
    assert "sweep" in "".join(writes)
