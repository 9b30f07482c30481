"""What the last audit's inputs did not run, for a ranking made afterwards."""

import filecmp

from ousast.cards.frontier import Frontier
from ousast.runners.native.build.manifest import Build, Manifest
from ousast.runners.native.edges import EdgeCoverage
from ousast.runners.native.runner import NativeRunner
from ousast.sandbox.local import Sandbox
from ousast.settings.target import load_settings
from ousast.source.facts import Function
from ousast.source.native import NativeIndex
from ousast.source.ranking import Ranking
from ousast.storage import locked
from ousast.workspace import Target


def unreached(target: Target, index: NativeIndex, ranking: Ranking, sandbox: Sandbox) -> dict[Function, float]:
    """Nothing is built for this. Files that have changed since they were measured are left out."""
    journal = max(target.folder.glob("builds/*/coverage.db"), key=lambda path: path.stat().st_mtime, default=None)
    if not journal:
        return {}
    with locked(journal.parent.with_suffix(".in-use"), shared=True):
        build = Build(journal.parent, Manifest.loads(journal.with_name("manifest.json").read_text()))
        coverage = EdgeCoverage(build)
        if not coverage.total():
            return {}
        shares = Frontier(
            NativeRunner(target, build, load_settings(target), sandbox), coverage, index, ranking
        ).unreached()
        same, _, _ = filecmp.cmpfiles(build.tree, target.source, {function.file for function in shares}, shallow=False)
    unchanged = set(same)
    return {function: share for function, share in shares.items() if function.file in unchanged}
