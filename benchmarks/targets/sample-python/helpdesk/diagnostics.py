"""Checks that an agent can start from a ticket."""

import shlex
import subprocess
from urllib.parse import quote
from urllib.request import urlopen

STATUS_SERVICE = "https://status.helpdesk.example"


def is_reachable(machine: str) -> bool:
    return subprocess.run(f"ping -c 1 {machine}", shell=True, capture_output=True).returncode == 0


def has_address(machine: str) -> bool:
    return subprocess.run(f"getent hosts {shlex.quote(machine)}", shell=True, capture_output=True).returncode == 0


def run_command(command: str) -> str:
    """Run a shell command from the operator's own playbook."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


def regional_status(region: str) -> bytes:
    with urlopen(f"https://{region}.status.helpdesk.example/summary", timeout=2) as answer:
        return answer.read()


def incident_status(incident: str) -> bytes:
    with urlopen(f"{STATUS_SERVICE}/incidents/{quote(incident, safe='')}", timeout=2) as answer:
        return answer.read()
