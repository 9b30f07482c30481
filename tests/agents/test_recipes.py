"""A tree whose one source needs a generated header and a macro."""

import pytest

from benchmarks.scripted_provider import Call, Say, ScriptedProvider

FILES = {
    "BUILDING.txt": "Run tools/limits to make limit.h, and define FLAVOUR.\n",
    "tools/limits": "echo '#define LIMIT 4' >limit.h\n",
    ".env": "TOKEN=yellow\n",
    "tool.c": """\
#include <stdio.h>
#include "limit.h"
int main(void) {
    char text[LIMIT];
    return fread(text, 1, FLAVOUR, stdin) == 0;
}
""",
}
BUILD = "sh tools/limits # \N{PACKAGE}"


@pytest.fixture
def audit(user):
    source = user.tree(FILES)

    def run(steps, *options, status=0):
        with ScriptedProvider(lambda messages: steps.pop(0) if steps else Say("No.")) as provider:
            options = ("--target", source, "--agents", 1, "--iterations", 1, *options)
            with user.start(*user.hire(provider), *options) as process:
                user.wait_for(lambda: process.poll() is not None or any(user.workspace.glob("output/*/corpus")))
                if process.poll() is None:
                    process.terminate()
                _, said = process.communicate()
        assert process.returncode == status, said
        return provider, said

    return run


def test_a_recipe_that_works_is_kept_for_later_commands_and_the_users_settings_win(user, audit):
    steps = [
        Call("propose", build="echo 'int main(void) { return 0; }' >tool.c"),
        Call("propose", build=BUILD),
        Call("propose", build=BUILD, flags="-DFLAVOUR=8"),
    ]
    provider, _ = audit(steps, status=130)
    _, briefing, _, cheated, _, incomplete = (one.get("content") for one in provider.requests[2]["messages"])
    for part in ("tools/limits\n", "define FLAVOUR", "'limit.h' file not found"):
        assert part in briefing
    assert ".env" not in briefing
    assert "changed tool.c" in cheated
    assert "undeclared identifier 'FLAVOUR'" in incomplete
    tasks = {row["task"]: (row["status"], row["calls"]) for row in user.json("plane", "status", "latest")["tasks"]}
    assert (tasks["build"], tasks["recipe"]) == (("failed", 0), ("done", 3))

    assert user.probe("12345678", status=1)[0]["kind"] == "stack-buffer-overflow"
    with user.settings('flags = ["-DFLAVOUR=4"]'):
        assert user.probe("12345678")[0]["verdict"] == "clean"


def test_a_refusal_or_a_cut_off_reply_uses_up_no_round(audit):
    for finish, words in [("refusal", "refused"), ("length", "cut off")]:
        provider, said = audit([Say("Well", finish)], status=3)
        assert (provider.bill.calls, words in said) == (1, True)


def test_three_failed_rounds_are_not_paid_for_again_until_the_tree_changes(user, audit):
    provider, said = audit([Call("propose", build="false")] * 9, status=3)
    assert (provider.bill.calls, "limit.h" in said) == (3, True)
    provider, said = audit([], status=3)
    assert (provider.bill.calls, "already tried" in said) == (0, True)
    user.tree({"NEWS": "None."})
    provider, _ = audit([], status=3)
    assert provider.bill.calls == 1
    assert not list(user.workspace.glob("output/*/learned.toml"))
