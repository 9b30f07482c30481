"""What a workspace holds is for its user alone."""

import os

import pytest


@pytest.fixture(autouse=True)
def generous_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o777


def test_a_new_workspace_is_private_and_the_working_directory_keeps_its_mode(user):
    user.workspace.chmod(0o755)
    user.run("peek", "f", "--target", user.tree({"a.c": "int f(void) { return 0; }\n"}))
    assert [mode(user.workspace / name) for name in (".", "logs", "output", "output/tree")] == [0o755, *[0o700] * 3]
    assert mode(user.workspace / "output/tree/facts.db") == 0o600


def test_an_open_workspace_is_closed_and_the_users_own_folders_are_not(user):
    user.tree({"logs/server.log": "", "output/site/source/index.html": ""}, "workspace")
    for name in ("one", "two"):
        user.run("peek", "a.c", "--target", user.tree({"a.c": f"int {name};\n"}, name))
    user.tree({"logs/runs/night/run.toml": "", "logs/responses.sqlite": ""}, "workspace")
    for name in ("output/one", "output/two"):
        (user.workspace / name).chmod(0o755)
    user.run("peek", "a.c", "--target", "one")
    for name in ("output/one", "output/two", "logs/runs", "logs/responses.sqlite"):
        assert mode(user.workspace / name) & 0o077 == 0, name
    for name in ("logs", "logs/server.log", "output", "output/site"):
        assert mode(user.workspace / name) & 0o044 == 0o044, name
