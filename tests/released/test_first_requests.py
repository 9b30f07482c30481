"""A reply is cached by its request, so a change to a prompt or a tool's schema makes users pay again.

Change a hash here only on purpose, and say so in the changelog.
"""

import hashlib
import json

import pytest

from benchmarks.scripted_provider import Say, ScriptedProvider

FILES = {
    "c": {
        "a.h": "#include <stddef.h>\nint parse(const unsigned char *data, size_t size);\n",
        "a.c": '#include "a.h"\nint parse(const unsigned char *data, size_t size) { return size ? data[0] : 0; }\n',
    },
    "python": {"a.py": 'import os\nfrom flask import request\n\ndef f():\n    os.system(request.args["a"])\n'},
}


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("language", "tasks", "system_prompt", "tools"),
    [
        ("c", "build agents", "4cf8c43591c2ee42", "ab8fd9be3519284e"),
        ("python", "candidates hunt-a", "0a64c07ab10e65a1", "5d7d4ec19d72a964"),
    ],
    ids=["agent session", "hunt"],
)
def test_the_first_request_is_unchanged(user, language, tasks, system_prompt, tools):
    lines = ['model = "scripted"', *(f"[tasks.{task}]" for task in ("facts", *tasks.split()))]
    if "agents" in tasks:
        lines[1:1] = ["agents = 1", "iterations = 1"]
    run_file = user.tree({"run.toml": "\n".join(lines)}, ".") / "run.toml"
    with ScriptedProvider(lambda messages: Say("I have nothing to add.")) as provider:
        config = provider.config(user.folder)
        with user.start("plane", "run", run_file, "--target", user.tree(FILES[language]), "--config", config) as run:
            _, stderr = run.communicate()
    assert provider.requests, stderr
    first = provider.requests[0]
    assert (digest(first["messages"][0]), digest(first["tools"])) == (system_prompt, tools)
