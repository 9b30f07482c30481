import re
from pathlib import Path

import ousast


def test_no_pattern_has_a_possessive_group():
    """They match wrongly before Python 3.11.5, and Debian 12 has 3.11.2. `(?>(?:...)*)` means the same and works."""
    possessive = re.compile(r"(?<!\\)\)[*+?]\+(?!\?\")")
    sources = Path(ousast.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if possessive.search(path.read_text())] == []
