"""What every request carries stays small, and stays in the provider's cache."""

import shutil

import pytest

from benchmarks.contestants import Ours
from benchmarks.investigation import our_side


def test_requests_are_small_alike_for_all_agents_and_only_grow(sample_audit, tmp_path):
    ours = Ours(tmp_path, sample_audit.source, None)
    shutil.copytree(sample_audit.user.workspace / "output", ours.state / "output", symlinks=True)
    _, shape = our_side.investigate(ours)
    assert shape["system_and_tools_tokens"] <= 1500
    assert shape["same_for_all_agents"]
    assert shape["first_request_tokens"] <= 4000
    assert shape["each_extends_the_last"]


@pytest.mark.parametrize(
    ("later", "extends"),
    [
        (b'{"tools":[1],"messages":["a","b","c"],"max_tokens":8}', True),
        (b'{"tools":[1],"messages":["a","x","c"],"max_tokens":9}', False),
        (b'{"tools":[1],"messages":["a"],"max_tokens":9}', False),
        (b'{"tools":[1],"messages":["a", "b","c"],"max_tokens":9}', False),
        (b'{"tools":[2],"messages":["a","b","c"],"max_tokens":9}', False),
    ],
)
def test_only_the_closing_fields_may_change(later, extends):
    assert our_side.extends(b'{"tools":[1],"messages":["a","b"],"max_tokens":9}', later) == extends
