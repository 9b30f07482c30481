"""A cache's key names the code that fills the cache, so moving that code must not take it out of the key."""

import grimp
import pytest

from ousast.review import funnel
from ousast.runners.native.build import cache
from ousast.source.leads import entries
from ousast.version import our_code


@pytest.mark.parametrize(
    ("made_by", "maker", "package"),
    [
        (cache.MADE_BY, "ousast.runners.native.build.builder", "ousast.runners"),
        (entries.MADE_BY, "ousast.source.leads.search", "ousast.source.leads"),
        (funnel.MADE_BY, "ousast.review.funnel", "ousast.review"),
    ],
)
def test_a_key_covers_what_its_maker_imports_from_its_package(made_by, maker, package):
    imported = grimp.build_graph("ousast", cache_dir=None).find_upstream_modules(maker) | {maker}
    # A proof is checked by running it again, so its code is no part of a review's key.
    makers = [name for name in imported if name.startswith(f"{package}.") and ".proving" not in name]
    covered = tuple(f"ousast.{path.removesuffix('.py').replace('/', '.')}." for path in made_by)
    assert [name for name in makers if not f"{name}.".startswith(covered)] == []
    assert all(list(our_code(path)) for path in made_by)


def test_code_that_has_moved_away_is_an_error():
    with pytest.raises(FileNotFoundError):
        list(our_code("probe/build"))
