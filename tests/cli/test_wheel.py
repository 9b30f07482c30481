import os
import subprocess
import sys
import sysconfig
import zipfile
from importlib.resources import files
from pathlib import Path

import pytest

from ousast.version import VERSION

CHECKOUT = Path(__file__).parents[2]


def run(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build(kind, project, folder):
    run(sys.executable, "-I", "-m", "hatchling", "build", "--target", kind, "--directory", folder, cwd=project)
    [archive] = folder.iterdir()
    return archive


def contents(folder):
    return {
        os.path.relpath(os.path.join(parent, name), folder)
        for parent, _, names in os.walk(folder, followlinks=True)
        for name in names
        if "__pycache__" not in parent
    }


def packaged(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name.removeprefix("ousast/") for name in archive.namelist() if ".dist-info/" not in name}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return build("wheel", CHECKOUT, tmp_path_factory.mktemp("wheel"))


def test_the_wheel_holds_every_file_of_the_package_and_the_prompts(wheel):
    prompts = contents(CHECKOUT / "prompts")
    assert prompts
    assert contents(files("ousast") / "prompts") == prompts
    assert packaged(wheel) == contents(CHECKOUT / "ousast")


def test_the_source_archive_builds_the_same_wheel(wheel, tmp_path):
    run("tar", "--extract", "--file", build("sdist", CHECKOUT, tmp_path / "sdist"), cwd=tmp_path)
    project = tmp_path / f"ousast-{VERSION}"
    assert contents(project / "prompts") == contents(CHECKOUT / "prompts")
    assert packaged(build("wheel", project, tmp_path / "wheel")) == packaged(wheel)


def test_installed_commands_work_outside_the_checkout(wheel, user):
    venv = user.folder / "venv"
    python = venv / "bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-index", "--no-deps", wheel)
    # This lends it the dependencies. The .pth files in a folder added this way are not read.
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    where = "from importlib.resources import files; print(files('ousast') / 'prompts')"
    assert run(python, "-I", "-c", where).strip() == str(packages / "ousast/prompts")
    assert user.run(venv / "bin/plane", "--help").stdout.startswith("Usage: ousast plane")
    assert user.json(venv / "bin/ousast", "doctor")["ok"]

    tree = user.tree({"main.c": "int main(void) { char a[1]; volatile int i = 1; return *(a + i); }"})
    testcase = user.tree({"input": "x"}, "inputs") / "input"
    probed = user.json(venv / "bin/ousast", "probe", testcase, "--target", tree, status=1)
    assert probed["kind"] == "stack-buffer-overflow"
