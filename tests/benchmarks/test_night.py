import json
import subprocess
import sys
from pathlib import Path

import pytest


def test_a_short_night_of_faults_passes_every_check(all_cores):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("A disk that can be filled needs a mount namespace, which this machine allows only to bubblewrap.")
    command = [sys.executable, "-m", "benchmarks.night", "--launches", "48"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    record = json.loads(done.stdout)
    assert record["launches"] >= 48
    assert record["findings"] == record["bugs_revealed"] > 0
    assert record["launches_cut_short"] > 0
    assert {"kills", "full disks", "torn rows", "rate limits", "broken streams"} <= record["faults"].keys()
