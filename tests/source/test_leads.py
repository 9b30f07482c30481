import pytest

from ousast.source.c.reader import CFacts
from ousast.source.index import Index
from ousast.source.leads.entries import entry_points, ways_in
from ousast.source.leads.search import find_leads
from ousast.source.polyglot.extraction import extract
from ousast.source.polyglot.reader import PolyglotFacts
from ousast.source.tools import overview, reading, searching
from ousast.source.tools.overview import listing
from ousast.weaknesses import BY_RULE

FLAW = "import os\ndef run(name):\n    os.system('ls ' + name)\n"
ROUTES = """const { save } = require("./store");
app.get("/a/:id", requireLogin, (req, res) => res.json(1));
app.post("/b", requireLogin, (req, res) => save(req.body.name));
app.delete("/c.json", (req, res) => {
  res.json(3);
});
app.post("/login", (req, res) => res.json(4));
"""
STORE = "function write(name) { fs.writeFileSync(name, ''); }\nexports.save = (name) => write('d/' + name);\n"


@pytest.fixture
def audit(target_of):
    def run(files):
        target = target_of(files)
        index = Index(target)
        index.refresh()
        return target, index, find_leads(target, index)

    return run


@pytest.mark.parametrize("wrapped", ["promisify(exec)", "util.promisify(childProcess.exec)"])
def test_a_promisified_sink_is_a_sink_by_any_name(audit, wrapped):
    *_, leads = audit({"a.js": f"const run = {wrapped};\nexports.ping = (host) => run('ping ' + host);\n"})
    assert [lead.kind for lead in leads] == ["command-injection"]


@pytest.mark.parametrize(
    ("file", "family", "flawed", "safe"),
    [
        ("a.py", "sql", "c.execute(f'x {request.args[0]}')", "c.execute('x ?', [request.args[0]])"),
        ("a.py", "code", "eval(request.data)", "eval(TABLE[request.data])"),
        ("a.py", "template", "render_template_string(request.data)", "render_template_string('a', b=request.data)"),
        ("a.py", "deserialization", "yaml.load(request.data)", "yaml.load(request.data, yaml.SafeLoader)"),
        ("a.py", "ssrf", "requests.get(request.data)", "requests.get('https://a.example/' + request.data)"),
        ("a.py", "redirect", "redirect(request.args['to'])", "redirect(url_for('a', b=request.args['to']))"),
        ("a.py", "path", "a = request.data\nif b: a = 'c'\nopen(a)", "a = request.data\na = 'c'\nopen(a)"),
        ("a.js", "markup", "res.send('Hi ' + req.query.a)", "res.send('Hi ' + escapeHtml(req.query.a))"),
        ("a.js", "prototype", "for (k of req.body.a) { o[k] = {}; o = o[k] }", "for (k of req.body.a) { o[k] = 1 }"),
        ("a.php", "code", "<?php include $_GET['a'];", "<?php include 'a.php';"),
    ],
)
def test_each_family_has_a_safe_twin(audit, file, family, flawed, safe):
    *_, found = audit({file: flawed, f"safe/{file}": safe})
    assert [(one.file, one.function, one.kind) for one in found] == [(file, "<module>", BY_RULE[family].name)]


def test_routes_wrappers_guards_and_entry_points(audit):
    _, index, found = audit({"app.js": ROUTES, "store.js": STORE})
    assert [(one.function, one.evidence) for one in found] == [
        ("write", "req.body in POST /b reaches fs.writeFileSync"),
        ("POST /b", "req.body reaches fs.writeFileSync through save, write"),
        ("DELETE /c.json", "DELETE /c.json lacks `requireLogin`, which 2 of 3 sibling routes have"),
        ("save", "parameter `name` of public save reaches fs.writeFileSync through write"),
    ]
    assert [function.name for function in entry_points(index, found[0].definition)] == ["POST /b", "save"]


def test_leads_and_their_entry_points_are_kept_until_any_file_changes(audit):
    target, index, found = audit({"app.js": ROUTES, "store.js": STORE})

    def routes(index):
        (ways,) = ways_in(target, index, [found[0].definition], 4, "entries")
        return [way.route and way.route.path for way in ways]

    assert routes(index) == ["/b", None]
    again = Index(target)
    assert (find_leads(target, again), routes(again)) == (found, ["/b", None])
    assert again.program.module.cache_info().currsize == 0
    (target.source / "app.js").write_text(ROUTES.replace('"/b"', '"/other"'))
    again.refresh()
    assert routes(again) == ["/other", None]
    assert find_leads(target, again)[0].evidence == "req.body in POST /other reaches fs.writeFileSync"


def test_leads_are_not_kept_from_a_parse_that_stalled(audit, monkeypatch):
    insert, stalled = PolyglotFacts._insert, extract("a.py", b"")._replace(cut_short=True)
    with monkeypatch.context() as patched:
        patched.setattr(PolyglotFacts, "_insert", lambda *arguments: insert(*arguments[:-1], stalled))
        target, index, found = audit({"a.py": FLAW})
    index.close()
    (target.folder / "facts.db").unlink()
    (again := Index(target)).refresh()
    assert (found, [one.kind for one in find_leads(target, again)]) == ([], ["command-injection"])


def test_a_first_look_at_a_name_parses_only_the_files_that_spell_it(target_of):
    target = target_of({"a.py": FLAW, "b.py": "def walk(): pass\n", "c.py": "class Job:\n    def run(self): pass\n"})
    assert "[also c.py:2-2 Job::run]" in reading.read(target, "run")
    assert [file.path for file in Index(target).files()] == ["a.py", "c.py"]
    (target.source / "a.py").unlink()
    assert reading.read(target, "run").startswith("c.py:2-2")


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ("a.go", 'package a\nfunc f() { r.GET("/a", func(c *gin.Context) { os.Open(c.Query("a")) }) }'),
        ("a.kt", 'fun f() {\n  get("/a") {\n    File(call.parameters["a"])\n  }\n}\n'),
        ("a.cs", 'app.MapGet("/a", (string name) => File.ReadAllText(name));'),
        ("a.php", "<?php Route::get('/a', function ($name) { readfile($name); });"),
        ("a.rb", 'get "/a" do\n  send_file params[:a]\nend\n'),
    ],
)
def test_an_anonymous_handler_is_named_after_its_route(audit, file, source):
    assert [(one.function, one.kind) for one in audit({file: source})[2]] == [("GET /a", "path-traversal")]


def test_reading_and_searching_know_the_names(target_of):
    target = target_of({"app.js": ROUTES, "store.js": STORE, "a.py": "class A:\n    def b(self):\n        pass\n"})
    assert reading.read(target, "A.b").startswith("a.py:2-3 A::b\n")
    assert reading.read(target, "DELETE /c.json").startswith("app.js:4-6 ")
    assert searching.search(target, r"json\(3") == "app.js\n DELETE /c.json:\n  5 res.json(3);"
    assert " POST /b:\n  3 " in overview.callers(target, "save")
    assert overview.outline(target, "A.b") == "a.py\n 1-3 A type\n 2-3 A::b()"


def test_namesakes_are_not_callers(index_of):
    index = index_of(
        {
            "p/__init__.py": "from .a import run\n",
            "p/a.py": FLAW,
            "p/b.py": "def run(): pass\ndef own(): run()\n",
            "c.py": "from p import run\nimport subprocess\ndef yes(): run(1)\ndef no(): subprocess.run(1)\n",
            "d.py": "from p.a import run as go\ndef renamed(): go(1)\n",
            "e.js": "function other() { run(); }",
            "f.c": "int native() { run(); }",
        }
    )
    callers = index.callers(index.function_at("p/a.py", 2))
    assert [call.caller.name for call in callers] == ["yes", "renamed"]
    assert [function.file for function in index.callees(index.definitions("own")[0])] == ["p/b.py"]


def test_what_is_not_the_product_gives_no_candidates(audit, private_key):
    others = ["tests/a.py", "docs/a.py", "setup.py", "node_modules/a/a.py", "env/a.py", "dist/a.py", "a_pb2.py"]
    files = dict.fromkeys([*others, "src/a.py"], FLAW) | {"env/pyvenv.cfg": "", "b.js": "eval(req.body);" * 999}
    target, _, found = audit(files | {"keyed.py": f"{FLAW}KEY = '''{private_key}'''"})
    assert [one.file for one in found] == ["src/a.py"]
    reasons = {row["path"]: row["reason"] for row in listing(target.source, Index(target))["not_parsed"]}
    assert (reasons["b.js"], reasons["dist/a.py"]) == ("is minified", "is installed or built")


def test_the_c_reader_of_a_mixed_tree_holds_only_c(audit):
    target, *_ = audit({"a.py": FLAW, "a.c": "int run() { }"})
    assert [function.file for function in CFacts(target).functions()] == ["a.c"]
    assert CFacts(target).function_at("a.py", 2) is None


def test_only_an_edited_file_is_parsed_again(audit, monkeypatch):
    target, index, _ = audit({"a.py": FLAW, "b.py": FLAW})
    parsed, insert = [], PolyglotFacts._insert
    monkeypatch.setattr(PolyglotFacts, "_insert", lambda *given: parsed.append(given[1]) or insert(*given))
    (target.source / "b.py").write_text("def run(): pass\n")
    index.refresh()
    assert parsed == ["b.py"]
    assert [one.file for one in find_leads(target, index)] == ["a.py"]


def test_hostile_files_spoil_nothing_else(target_of):
    target = target_of({"good.py": FLAW})
    hostile = {
        "deep.js": b"f(\n" * 20_000 + b")\n" * 20_000,
        "closures.js": b"f(function () {\n" * 2000 + b"})\n" * 2000,
        "classes.java": b"class A { void f() {\n" * 2000 + b"}}\n" * 2000,
        "chain.rb": b"a" + b".b(c)\n" * 5000,
        "broken.kt": b"fun (<{[ '\n" * 2000,
        "generics.java": b"a<\n" * 100_000,
        "latin.py": b"def caf\xe9(): eval('\xff')\n",
        "wide.cs": "class A {}".encode("utf-16"),
        "huge.go": b"//\n" * 400_000,
    }
    for name, content in hostile.items():
        (target.source / name).write_bytes(content)
    index = Index(target)
    index.refresh()
    assert [one.file for one in find_leads(target, index)] == ["good.py"]
    assert "deep.js" in [file.path for file in index.files() if file.cut_short]
