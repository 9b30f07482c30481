"""What the last audit's inputs did not run, for a ranking made afterwards."""

import filecmp

from ousast.board.frontier import Frontier
from ousast.probe.build.manifest import Build, Manifest
from ousast.probe.coverage import Coverage
from ousast.probe.prober import Prober
from ousast.probe.recipe import load_recipe
from ousast.sandbox.local import Sandbox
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
        coverage = Coverage(build)
        if not coverage.total():
            return {}
        shares = Frontier(Prober(build, load_recipe(target), sandbox), coverage, index, ranking).unreached()
        same, _, _ = filecmp.cmpfiles(build.tree, target.source, {function.file for function in shares}, shallow=False)
    unchanged = set(same)
    return {function: share for function, share in shares.items() if function.file in unchanged}
