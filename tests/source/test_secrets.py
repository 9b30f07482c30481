"""What the reading tools serve, and what they withhold."""

import subprocess
import sys

import pytest

from ousast.audit.ask.questions import BulkReading
from ousast.errors import UsageError
from ousast.runners.native.seeds import seeds
from ousast.source.privacy import snapshot
from ousast.source.privacy.secrets import is_secret, masked, redact
from ousast.source.tools.reading import read
from ousast.source.tools.searching import search

TOKEN = "ghp_" + "needle" * 6  # Assembled here so that secret scanners pass this file.


def commit(folder, *paths):
    git = ["git", "-C", folder, "-c", "user.name=T", "-c", "user.email=t@example.invalid"]
    for words in (["init", "-q"], ["add", "--force", *paths], ["commit", "-qm", "Work"]):
        subprocess.run([*git, *words], check=True)


def test_a_name_marks_settings_but_not_code():
    secret = ".env~ .env-live a/.kube/config live.tfstate.backup client_secret.json secrets/db secrets/a/live.yaml"
    secret += " db_password.txt"
    code = "secrets.py key.c credentials.go secrets/store.py credentials/Makefile secrets/CMakeLists.txt .environ.c"
    code += " mail/password_reset.txt"
    assert [name for name in [*secret.split(), *code.split()] if is_secret(name)] == secret.split()


def test_ignored_and_secret_files_are_withheld_and_code_is_not(user, target_of, private_key):
    withheld = {
        "local.cfg": "needle",
        "app/local_settings.py": "needle = 1",
        "app/only_here.txt": "needle",
        "excluded.txt": "needle",
        "notes.txt": f"needle\n{TOKEN}\n",
        "backup.dat": private_key,
    }
    served = dict.fromkeys(["forced.cfg", "only_here.txt", "app/secrets.py", "credentials/key.c"], "needle;")
    rules = {".gitignore": "*.cfg\nlocal_*.py\n", "app/.gitignore": "only_here.txt\n"}
    target = target_of(withheld | served | rules)
    commit(target.source, "forced.cfg", "notes.txt")
    user.tree({".git/info/exclude": "excluded.txt\n"})
    (target.source / "link.txt").symlink_to("local.cfg")
    for name in (*withheld, "link.txt"):
        for attempt in (lambda: read(target, name), lambda: search(target, "needle", name)):  # noqa: B023
            with pytest.raises(UsageError, match="is not served"):
                attempt()
    assert {line for line in search(target, "needle").split("\n") if line[0] != " "} == served.keys()
    assert "key.c" in search(target, "needle", "credentials")


def test_a_stray_secret_is_masked_and_cannot_be_guessed_by_searching(target_of):
    code = f'def login():\n    password = "admin"\n    return send("{TOKEN}", "pg://app:needle99@db")\n'
    target = target_of({"app.py": code, "db.yml": "user: app\npassword: needle\nmax_token: 12\n"})
    assert read(target, "login").split("\n")[2:] == [
        '2     password = "admin"',
        '3     return send("REDACTED", "pg://app:REDACTED@db")',
    ]
    assert read(target, "db.yml").split("\n")[1:] == ["1 user: app", "2 password: REDACTED", "3 max_token: 12"]
    assert search(target, "needle") == search(target, "password: [nR]") == "No matches."


def test_a_definition_in_an_ignored_copy_does_not_hide_the_real_one(target_of):
    files = {"a-out/lib.c": "int f(void) { return 1; }", "lib.c": "int f(void) { return 2; }", ".gitignore": "a-out"}
    assert "return 2" in read(target_of(files), "f")


@pytest.mark.parametrize(
    "line",
    [
        "cc -O2 -DAPI_TOKEN=needlework -c a.c",
        r"cc -DDB_PASSWORD=\"needle\" a.c",
        '  3 | #define SIGNING_SECRET "needle"',
        '{"auth": "needle1234"}',
        "<password>needle</password>",
        'os.environ.get("SECRET_KEY", "needle")',
    ],
)
def test_a_setting_that_is_named_like_a_secret_loses_its_value(line):
    assert "needle" not in redact(line)


def test_ordinary_code_is_left_as_it_is():
    code = b'{ key: "toString", token: "identifier" }; password = read(); task-%b; password_file = "a.txt"' % (
        b"a" * 40
    )
    assert masked("dist/index.js", code, ignored=True) == code


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("url.py", r'URL = re.compile(r"\w+://(\w+):(\w+)@(.+)|ftp://user:[a-z]+@host")'),
        ("a.json", '{"secret":true,"user":{"password": null}}'),
        ("a.toml", 'password = ""  # Ask for it.'),
        ("Cargo.toml", 'password-hash = "0.10.2"'),
        ("package.json", '{"exports": {"./password": "./lib/pw.js"}}'),
        ("Makefile", "secret.o: vault.c\nPASSWORD_OBJECTS = hash/salt.o"),
        ("bin/login", "#!/usr/bin/env python3\npassword = getpass()"),
    ],
)
def test_masking_breaks_no_file_that_has_no_secret(name, text):
    assert masked(name, text.encode()).decode() == text


def test_masked_settings_still_parse():
    assert masked("a.json", b'{"db": {"password": 902817}}') == b'{"db": {"password": 111111}}'
    assert masked("a.yml", b"password: &shared needle") == b"password: &shared REDACTED"


def test_a_patch_leaves_out_what_is_ignored_today(user):
    tree = user.tree({"live.cfg": "needle\n", "a.py": f"T = '{TOKEN}'\n", 'we"ird.pem': "needle\n"})
    commit(tree, ".")
    assert "+needle" in user.run("show-patch", "HEAD", "--target", tree).stdout
    subprocess.run(["git", "-C", tree, "rm", "-q", "--cached", "live.cfg"], check=True)
    user.tree({".gitignore": "live.cfg\n"})
    shown = user.run("show-patch", "HEAD").stdout
    assert ("needle" in shown, "+T = 'REDACTED'" in shown) == (False, True)


def test_no_secret_becomes_a_seed(user, private_key):
    files = {"plain.bin": "plain", "dump.sql": "needle", "sample.dat": "x" * 5000 + private_key, ".env": "needle"}
    tree = user.tree({f"tests/data/{name}": text for name, text in files.items()} | {".gitignore": "*.sql\ncorpus\n"})
    user.tree({"corpus/one": "named"})
    assert set(seeds(tree, ["tests", "tests/data/.env", "corpus"])) == {b"plain", b"named"}


def test_bulk_read_refuses_an_ignored_file(user):
    tree = user.tree({"live.cfg": "needle", ".gitignore": "*.cfg\n"})
    with pytest.raises(UsageError, match="is ignored by git"):
        BulkReading("What is in it?", [tree / "live.cfg"])


def test_a_secret_macro_is_no_word_for_the_fuzzer(index_of):
    assert index_of({"a.h": '#define DB_PASSWORD "needle"\n#define MAGIC "%PDF"\n'}).c.literals() == [b"%PDF"]


def test_a_copy_keeps_the_ignored_files_without_which_code_would_not_load(user):
    files = dict.fromkeys(["dist/index.js", "dist/schema.json", "src/schema.json", "a.egg-info/PKG-INFO"], "same")
    files |= {"package.json": '{"main": "dist"}', "a.go": "//go:embed web\n", ".gitignore": "dist\nweb\n*-info\n"}
    source, copy = user.tree(files | {"dist/live.json": "needle", "web/app.css": "needle"}), user.folder / "job/copy"
    snapshot.copy_without_secrets(source, copy)
    snapshot.withdraw_code(copy)
    snapshot.withdraw_data(copy)
    left = {str(path.relative_to(copy)): path.read_text() for path in copy.rglob("*") if path.is_file()}
    assert left == files | {"web/app.css": ""}


def test_a_copy_keeps_what_c_code_includes_and_not_what_it_opens(user):
    code = '#define LIVE "live.json"\n#define ROWS TABLE\n#include ROWS\n#include <config/Login>\n'
    files = {"a.c": code, "rows.def": "1,", "inc/config/Login": "auto password = ask();"}
    files[".gitignore"] = "*.json\n*.def\n/config\n"
    source = user.tree(files | dict.fromkeys(["live.json", "other.json", "config"], "needle"))
    snapshot.copy_without_secrets(source, copy := user.folder / "job/copy")
    snapshot.withdraw_data(copy, ['-DTABLE="rows.def"', '-DOTHER="other.json"'])
    assert {str(path.relative_to(copy)): path.read_text() for path in copy.rglob("*") if path.is_file()} == files


def test_a_secret_file_that_code_embeds_is_there_but_empty(user):
    code = {"a.go": "//go:embed passwords.txt\n", "src/lib.rs": 'const CA: &str = include_str!("../tls/ca.pem");'}
    source = user.tree(code | dict.fromkeys(["passwords.txt", "tls/ca.pem", "tls/own.pem"], "needle"))
    snapshot.copy_without_secrets(source, copy := user.folder / "job/copy")
    snapshot.withdraw_data(copy)
    left = {str(path.relative_to(copy)): path.read_text() for path in copy.rglob("*") if path.is_file()}
    assert left == code | {"passwords.txt": "", "tls/ca.pem": ""}
    assert sorted(snapshot.emptied_secrets(copy)) == ["passwords.txt", "tls/ca.pem"]


def test_a_file_that_fits_only_plain_rules_is_read_without_loading_the_matcher(user, request):
    root = user.tree({"a.py": "", ".gitignore": "*.py[cod]\nbuild/\n.*\n!.gitignore\nout/*\n/*\n!/a.py\n"})
    script = f"from ousast.source.access import *; import sys; load(Path({str(root)!r}), 'a.py'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=request.config.rootpath, text=True).split()
    assert ("ousast.source.repository.ignoring" in loaded, "pathspec" in loaded) == (True, False)
