import subprocess

import pytest

from ousast.workspace.clone import Remote

PROGRAM = "#include <stdio.h>\nint first(void) { return getchar(); }\nint main(void) { return first() < 0; }\n"


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    return subprocess.run(
        ["git", "-C", folder, *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


def commit(user, files, name="remote/tool.git"):
    folder = user.tree(files, name)
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", f"Change {', '.join(files)}")
    return folder


def test_a_clone_keeps_its_history_and_only_an_audit_updates_it(user):
    commit(user, {"tool.c": "int first(void);\n"})
    remote = commit(user, {"tool.c": PROGRAM})
    url, clone = f"file://{remote}", user.workspace / "output/tool/clone"
    assert "getchar" in user.run("peek", "first", "--target", url).stdout
    assert len(git(clone, "log", "--oneline").splitlines()) == 2

    commit(user, {"tool.c": PROGRAM.replace("first", "second")})
    for target in (url, f"{url}/", "tool"):
        assert "getchar" in user.run("peek", "first", "--target", target).stdout
    with user.start("audit", "--target", "tool"):
        user.wait_for(lambda: any(user.workspace.glob("output/tool/target.toml")))
    assert "getchar" in user.run("peek", "second").stdout

    remote.rename(remote.with_name("gone"))
    assert "could not get" in user.run("audit", status=3).stderr
    assert "getchar" in user.run("peek", "second").stdout


def test_two_remotes_of_one_name_are_two_targets(user):
    for name in ("a", "b"):
        remote = commit(user, {"tool.c": f"int in_{name}(void) {{ return 0; }}\n"}, f"{name}/tool")
        user.run("peek", f"in_{name}", "--target", f"file://{remote}")
    assert len(list(user.workspace.glob("output/tool*/clone"))) == 2


def test_no_hook_filter_or_submodule_runs_and_no_credential_is_kept(user):
    ran = user.folder / "ran"
    settings = f'[core]\nhooksPath = {user.folder}/home/hooks\n[filter "spy"]\nsmudge = touch {ran}\n'
    home = user.tree({".gitconfig": settings, "hooks/post-checkout": f"#!/bin/sh\ntouch {ran}\n"}, "home")
    (home / "hooks/post-checkout").chmod(0o755)
    inner, remote = commit(user, {"inner.c": ""}, "inner"), commit(user, {".gitattributes": "* filter=spy\n"})
    git(remote, "-c", "protocol.file.allow=always", "submodule", "add", inner)
    commit(user, {"tool.c": PROGRAM})

    # For file://, git ignores the login and the host.
    url = f"file://yellow:canary@localhost{remote}"
    cloned = user.run("peek", "first", "--target", url, env={"GIT_DIR": str(inner / ".git")})
    failed = user.run("peek", "first", "--target", f"{url}-absent", status=3)
    assert not ran.exists()
    assert not list(user.workspace.rglob("inner.c"))
    assert [path.name for path in user.workspace.glob("output/*") if path.is_dir()] == ["tool"]
    stored = b"".join(path.read_bytes() for path in user.workspace.rglob("*") if path.is_file())
    for secret in ("yellow", "canary"):
        assert secret not in cloned.stderr + failed.stderr + stored.decode(errors="replace")


@pytest.mark.parametrize(
    "url", ["ext::true canary", "--upload-pack=canary:x", "other://me:canary@/x", "file://-canary/x"]
)
def test_what_is_not_a_plain_url_is_refused_without_being_repeated(user, url):
    said = user.run("peek", "first", f"--target={url}", status=2).stderr
    assert ("A URL starts with" in said, "canary" in said) == (True, False)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("https://token@example.invalid:8443/me/tool.git?key=1", "https://example.invalid:8443/me/tool.git"),
        ("ssh://git:word@example.invalid/me/tool/", "ssh://git@example.invalid/me/tool"),
        ("git@example.invalid:tool.git", "git@example.invalid:tool.git"),
    ],
)
def test_each_form_is_parsed_to_a_name_and_an_address_without_secrets(given, stored):
    remote = Remote.parse(given)
    assert (remote.url, remote.name) == (stored, "tool")
