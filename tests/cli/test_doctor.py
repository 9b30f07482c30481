import json
import os
import shutil

import pytest

CONFIG = '[models.mine]\nbase_url = "http://127.0.0.1:1/v1"\nkey_env = "MY_KEY"\nprice = {input=1, output=2}\n'


@pytest.fixture
def shadow(user):
    """Put a script ahead of a real program on the user's PATH."""

    def write(program, body):
        folder = user.tree({f"bin/{program}": f"#!/bin/sh\n{body}\n"}, "shadow") / "bin"
        (folder / program).chmod(0o755)
        user.env["PATH"] = f"{folder}:{os.environ['PATH']}"

    return write


def failures(user, *arguments, **options):
    report = user.json("ousast", "doctor", *arguments, status=3, **options)
    assert report["ok"] is False
    return {check["name"]: check["detail"] for check in report["checks"] if not check["ok"]}


def test_a_healthy_machine_passes_and_nothing_is_left_behind(user):
    lines = user.run("ousast", "doctor").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [["ok", "toolchain"], ["ok", "sandbox"], ["ok", "config"]]
    assert "planted bug" in lines[0]
    assert not any(user.workspace.iterdir())


def test_a_sandbox_that_cannot_start_comes_with_the_remedy(user, shadow):
    shadow("bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    found = failures(user)
    assert "No permissions" in found["sandbox"]
    assert "--sandbox none" in found["sandbox"]
    assert "until the sandbox works" in found["toolchain"]
    assert user.json("ousast", "doctor", "--sandbox", "none")["ok"]


def test_a_compiler_that_cannot_build_is_quoted(user, shadow):
    shadow("clang++", f'exec {shutil.which("clang++")} -nostdinc++ "$@"')
    [(name, detail)] = failures(user).items()
    assert name == "toolchain"
    assert "'cstddef' file not found" in detail


def test_missing_programs_are_named_and_not_installed(user, shadow):
    shadow("apt-get", f"echo >{user.folder}/installed")
    found = failures(user, env={"PATH": str(user.folder / "shadow/bin")})
    assert "apt-get install clang libclang-rt-dev llvm ripgrep" in found["toolchain"]
    assert "bubblewrap" in found["sandbox"]
    assert not (user.folder / "installed").exists()


def test_the_config_is_checked_and_its_key_is_never_shown(user):
    config = user.tree({"config.toml": CONFIG}) / "config.toml"
    assert "Set the variable MY_KEY" in failures(user, "--config", config)["config"]
    report = json.dumps(user.json("ousast", "doctor", "--config", config, env={"MY_KEY": "made-up-key"}))
    assert "Ready to call: mine" in report
    assert "made-up-key" not in report
