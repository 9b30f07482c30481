"""What builds get, and what is left for testcases, drivers, recipes and bundles."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from benchmarks.scripted_provider import Call, Say, ScriptedProvider
from ousast.runners import secret_values
from ousast.source.privacy import withheld

TOKEN = "glpat-" + "Needle" * 4  # Assembled here so that secret scanners pass this file.
ODD_NAME = "gen\x1b[2J\u202e.c"
C_TREE = {
    ".gitignore": "local.mk\nconfig.h\nsizes.def\ngen*.c\n",
    "Makefile": "-include local.mk\nall:\n\t$(CC) $(CFLAGS) -c *.c\n",
    "local.mk": """CFLAGS += -DLICENCE='"Needle0001"' -DAPI_TOKEN=Needle0002 -DROOM=4\n""",
    "config.h": '#include "sizes.def"\n#define HOST Needle0003\n',
    "sizes.def": "#define MOST 64\n",
    "copy.h": '#include "config.h"\nint copy(const char *bytes, unsigned long size);\n',
    os.fsdecode(b"\xff'%s.c"): "int other;\n",
    ODD_NAME: """\
#include <string.h>
#include "copy.h"
int copy(const char *bytes, unsigned long size) {
    char room[ROOM] = "";
    if (LICENCE[0] == 'N' && size == 9) memcpy(room, bytes, size < MOST ? size : MOST);
    return room[0];
}
""",
}


def contents(folder):
    return b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def owner(new_user):
    user = new_user()
    user.json("ousast", "findings", "--target", user.tree(C_TREE))
    return user


def test_ignored_files_build_and_a_bundle_takes_its_secrets_from_the_environment(owner):
    (found,) = owner.probe("123456789", options=["--confirm"], status=1)
    assert found["frames"][0] == "copy"
    for unwanted in (b"Needle", b"\x1b", "\u202e".encode(), b"\xff"):
        assert unwanted not in contents(found["bundle"])
    assert "memcpy(room" in Path(found["bundle"], "report.md").read_text()
    source, passed_on = owner.folder / "tree", shutil.copytree(found["bundle"], owner.folder / "mail/bundle")
    assert owner.reproduce(found["bundle"], source).returncode == 1
    without = owner.reproduce(passed_on, source)
    assert (without.returncode, "set OUSAST_SECRET_LICENCE" in without.stderr) == (3, True)
    assert owner.reproduce(passed_on, source, env={"OUSAST_SECRET_LICENCE": "N o'"}).returncode == 1


@pytest.mark.parametrize(
    ("prelude", "said"),
    [('#include "../tree/local.mk"', "file not found"), ("int a = HOST, b = API_TOKEN;", "REDACTED")],
)
def test_a_driver_cannot_make_the_compiler_quote_a_secret(owner, prelude, said):
    entry = "int LLVMFuzzerTestOneInput(const char *data, unsigned long size) { return copy(data, size); }"
    driver = owner.testcase(f'#include "copy.h"\n{prelude}\n{entry}\n')
    complaint = owner.run("state", "add-driver", driver, status=2).stderr
    assert (said in complaint, "Needle" in complaint) == (True, False)


def test_a_models_recipe_sees_no_ignored_file(user):
    files = {"Makefile": "include local.mk\n", "local.mk": "$(error Needle0004)\n", "notes.txt": TOKEN}
    tree = user.tree(files | {".gitignore": "local.mk\n", "a.c": '#include "absent.h"\n'})
    steps = [Call("propose", build="cat local.mk notes.txt Makefile | rev; false")]
    with ScriptedProvider(lambda messages: steps.pop() if steps else Say("No.")) as provider:
        user.run(*user.hire(provider), "--target", tree, status=3)
    sent = str(provider.requests)
    assert ("edulcni" in sent, "eldeeN" in sent, "Needle" in sent) == (True, False, False)


def test_only_words_that_no_served_file_holds_are_taken_from_an_error(user):
    tree = user.tree({".gitignore": "local.mk\n", "local.mk": "A = Needle5 HAVE_ZLIB\n", "a.c": "#if HAVE_ZLIB\n"})
    assert withheld.for_a_model("HAVE_ZLIB: Needle5, UNKNOWN_NAME", tree) == "HAVE_ZLIB: REDACTED, UNKNOWN_NAME"


def test_flags_that_are_no_secret_stay_in_a_bundle(user):
    tree = user.tree(
        {"a.c": "int sha256_crypt(void);\n", "Makefile": "CFLAGS = -DSYSTEM=GNULinux -DDB_PASSWORD=hunter\n"}
    )
    plain = "-DMAX_TOKEN=32 -DLIMIT=100000000 -DPASSWORD_HASH=sha256_crypt -DSYSTEM=GNULinux -DPREFIX=/opt/Company1"
    assert secret_values.in_flags([*plain.split(), "-DDB_PASSWORD=hunter"], tree) == ["hunter"]
    assert secret_values.in_flags(['-DSERIAL="N33D-LE00-AAAA-BBBB"'], tree) == ["N33D-LE00-AAAA-BBBB"]


def test_a_testcase_gets_the_code_that_the_tree_imports_and_no_secret(user):
    shop = "import os\nfrom . import _version, local\n\n"
    shop += "def price():\n    return {}[os.environ['SHOP_TOKEN'] + local.MODE]\n"
    files = {
        ".gitignore": "_version.py\nlocal.py\nscratch.py\n*.yml\n",
        "shop/__init__.py": f"{shop}\nHOOK = '{TOKEN}'\n",
        "shop/_version.py": "VERSION = '1.0'\n",
        "shop/local.py": "MODE = 'test'\nDB = {'PASSWORD': 'Needle0006'}\n",
        "scratch.py": "'Needle0007'\n",
        "live.yml": "Needle0008\n",
        "forced.yml": "kept\n",
        "deploy.txt": TOKEN,
    }
    tree = user.tree(files)
    for words in (["init", "-q"], ["add", "--force", "forced.yml"]):
        subprocess.run(["git", "-C", tree, *words], check=True)
    user.json("ousast", "findings", "--target", tree)
    look = "import pathlib\nfiles = filter(pathlib.Path.is_file, pathlib.Path('tree').rglob('*'))\n"
    look += (
        "seen = b''.join(file.read_bytes() for file in files)\nassert b'kept' in seen and b'Need' + b'le' not in seen"
    )
    with user.settings('[runner]\nenv = { SHOP_TOKEN = "Needle0009", SHOP_MODE = "quiet" }'):
        clean, found = user.probe(look, "import shop\nshop.price()", options=["--confirm"])
    assert (clean["verdict"], found["kind"], "Needle" in str(found)) == ("clean", "KeyError", False)
    assert (b"Needle" in contents(found["bundle"]), b"quiet" in contents(found["bundle"])) == (False, True)
    assert user.reproduce(shutil.copytree(found["bundle"], user.folder / "mail/bundle"), tree).returncode == 1
    assert (
        "KeyError: 'minetest'" in user.reproduce(found["bundle"], tree, env={"OUSAST_SECRET_SHOP_TOKEN": "mine"}).stderr
    )


def test_a_secret_that_is_an_ordinary_word_hides_no_crash(user):
    tree = user.tree({"shop.py": "def first(items):\n    return items[0]\n"})
    user.json("ousast", "findings", "--target", tree)
    with user.settings('[runner]\nenv = { SECRET_KEY = "test", DB_PASSWORD = "shop" }'):
        (found,) = user.probe("import shop\nshop.first([])", options=["--confirm"], status=1)
    assert (found["kind"], found["file"]) == ("index-out-of-range", "shop.py")
    assert user.reproduce(found["bundle"], tree).returncode == 1


def test_a_builds_copy_of_an_ignored_file_and_the_password_of_a_url_stay_secret(user):
    files = {"shop.py": "", ".gitignore": "live.json\n", "live.json": "Needle0010", "plain.json": "kept"}
    user.json("ousast", "findings", "--target", user.tree(files))
    look = "import os, pathlib, sys\nseen = [file.read_text() for file in pathlib.Path('tree/out').iterdir()]\n"
    look += "sys.exit(f'{seen} {os.environ[\"DB\"][9:-3]}')"
    with user.settings('[runner]\nbuild = "mkdir out; cp *.json out"\nenv = { DB = "pg://app:Needle0011@db" }'):
        (said,) = user.probe(look)
    assert said["detail"] == "['kept'] REDACTED"
