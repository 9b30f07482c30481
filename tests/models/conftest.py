from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from benchmarks.rig import open_rig
from benchmarks.scripted_provider import ScriptedProvider
from ousast.models.billing import Ceiling


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr("ousast.models.pacing.FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def rig(tmp_path):
    """Takes a script, or the steps to play in order; the last one repeats. `edit` changes the config's text."""
    with ExitStack() as stack:

        def build(*steps, ceiling=None, edit=str, **options):
            left = list(steps)
            script = steps[0] if callable(steps[0]) else lambda _: left.pop(0) if len(left) > 1 else left[0]
            provider = stack.enter_context(ScriptedProvider(script, **options))
            config = provider.config(tmp_path)
            config.write_text(edit(config.read_text()))
            opened = stack.enter_context(open_rig(tmp_path, config, Ceiling(**ceiling or {})))
            parts = {
                name: getattr(opened, name) for name in ("client", "said", "conversation", "launch", "ask", "rows")
            }
            return SimpleNamespace(**parts, provider=provider, ledger=opened.run.ledger)

        yield build
