"""A target keeps its identity when commands race for a name, and when its folder moves."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ousast import workspace
from ousast.storage import locked
from ousast.workspace import registration

LICENCE = {"LICENSE": "Permission is hereby granted to everyone.\n", "vendor/lib.php": "<?php function shared() {}\n"}
SHOP = {
    "order.php": "<?php\nfunction order() {\n    $item = $_GET['item'];\n    system('pack ' . $item);\n}\n",
    "price.php": "<?php\nfunction price($net) {\n    $tax = $net / 5;\n    return $net + $tax;\n}\n",
}
BLOG = {"order.php": "<?php\nfunction by_date($posts) {\n    return array_reverse($posts);\n}\n"}
TASKS = "[tasks.facts]\n[tasks.candidates]\n"


def dismiss_the_lead(user, *options, **where):
    """Returns its id."""
    user.run("ousast", "plane", "run", user.tree({"run.toml": TASKS}, ".") / "run.toml", *options, **where)
    (lead,) = user.json("ousast", "findings", *options, **where)["leads"]
    user.run("ousast", "dismiss", lead["id"], "--why", "Staff only.", *options, **where)
    return lead["id"]


def dismissed(user, source, **where):
    return [item["id"] for item in user.json("ousast", "findings", "--target", source, **where)["dismissed"]]


def test_two_new_folders_of_one_name_get_a_target_each(user, monkeypatch):
    sources = [user.tree(SHOP, f"{owner}/app") for owner in ("ann", "bob")]
    both_have_looked, set_up = threading.Barrier(2), registration.set_up
    monkeypatch.setattr(registration, "set_up", lambda place: (both_have_looked.wait(), set_up(place)))
    with ThreadPoolExecutor() as threads:
        targets = list(threads.map(lambda source: workspace.find_target(str(source), user.workspace), sources))
    known = workspace.Workspace(user.workspace).targets()
    assert [known[target.name].source for target in targets] == sources


def test_findings_follow_a_tree_that_is_moved_renamed_and_edited_but_not_a_copy_or_a_namesake(user):
    old = user.tree(SHOP | LICENCE, "old/app")
    lead = dismiss_the_lead(user, "--target", old)
    assert dismissed(user, shutil.copytree(old, user.folder / "copy/app")) == []

    new = old.rename(user.folder / "shop")
    stranger = user.run("ousast", "findings", "--target", user.tree(BLOG | LICENCE, "blog/app"))
    assert "is not recognised as `app`" in stranger.stderr
    assert lead not in stranger.stdout

    user.tree({"price.php": SHOP["price.php"].replace("/ 5", "/ 4"), "new.php": "<?php echo 'news';"}, "shop")
    assert dismissed(user, new) == dismissed(user, "app") == [lead]


def test_a_private_workspace_follows_its_tree(user):
    old = user.tree(SHOP, "old/app")
    lead = dismiss_the_lead(user, "--target", ".", cwd=old)
    new = old.rename(user.folder / "shop")
    assert dismissed(user, ".", cwd=user.tree(BLOG, "blog/app")) == []
    assert dismissed(user, ".", cwd=new) == [lead]
    assert lead in user.run("ousast", "findings", cwd=new).stdout


@pytest.mark.parametrize("left_behind", ["link", "another tree"])
def test_a_move_is_seen_whatever_takes_the_old_place(user, left_behind):
    old = user.tree(SHOP, "app")
    workspace.find_target(str(old), user.workspace)
    new = old.rename(user.folder / "shop")
    if left_behind == "link":
        old.symlink_to(new)
    else:
        user.tree(BLOG, "app")
    assert workspace.find_target(str(new), user.workspace).name == "app"


def test_a_target_is_not_taken_from_an_audit_that_sees_it_at_another_path(user):
    theirs = workspace.find_target(str(user.tree(SHOP, "app")), user.workspace)
    ours = theirs.source.rename(user.folder / "mounted")
    with locked(theirs.audit_lock):
        assert workspace.find_target(str(ours), user.workspace).name == "mounted"
