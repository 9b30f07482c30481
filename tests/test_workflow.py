"""The workflow that the manual offers for GitHub Actions."""

import re
import shlex
from pathlib import Path

from ousast.cli.main import _prepare

MANUAL = (Path(__file__).parent.parent / "docs/guides/pull-request.md").read_text()
WORKFLOW = re.search(r"(?s)```yaml\n(.*?)```", MANUAL)[1]


def test_its_commands_are_valid_and_it_installs_the_dependencies_before_it_audits():
    calls = [_prepare(shlex.split(line)) for line in re.findall(r"(?m)^ +(?:run: )?ousast (.+)", WORKFLOW)]
    assert [call.func.__name__ for call in calls] == ["install", "audit", "audit", "report", "report", "report"]
    assert {call.keywords["settings"] for call in calls[:3]} == {Path("ousast.toml")}


def test_it_may_upload_from_a_private_repository():
    assert {"actions: read", "security-events: write"} <= set(re.findall(r"(?m)^  (\S+: \w+)", WORKFLOW))
