import os
from concurrent.futures import ThreadPoolExecutor

from ousast.source import batches
from ousast.source.c import parsing
from ousast.source.c.reader import CFacts
from ousast.source.facts import Function
from ousast.source.index import Index


def callers(index, function):
    return [(call.caller.name, call.line) for call in index.callers(function)]


def test_spans_and_linkage(index_of):
    index = index_of(
        {
            "a.h": "#define local static\n",
            "a.c": "/* Doc. */\nlocal int\nhelper(void)\n{\n}\n\nint api(void) { }\n",
            "b.cc": "namespace { void hidden() { } }\nstruct S { static void shared() { } };",
        }
    )
    assert index.functions() == [
        Function("helper", "a.c", 2, 5, True),
        Function("api", "a.c", 7, 7, False),
        Function("hidden", "b.cc", 1, 1, True),
        Function("S::shared", "b.cc", 2, 2, False),
    ]
    assert index.function_at("a.c", 4).name == "helper"
    assert index.function_at("a.c", 6) is None


def test_definitions_match_whole_components_and_put_tests_last(index_of):
    index = index_of({"a_test.c": "int get() { }", "z.cc": "namespace n { int Box::get() { } }"})
    assert [function.file for function in index.definitions("get")] == ["z.cc", "a_test.c"]
    assert [function.name for function in index.definitions("Box::get")] == ["n::Box::get"]
    assert index.definitions("ox::get") == []


def test_calls_are_in_source_order(index_of):
    source = "void f(S s, F hook) {\n b(a());\n s.run<int>();\n n::c(new Box(1));\n hook();\n}"
    index = index_of({"a.cc": source})
    calls = index.calls(*index.definitions("f"))
    assert [call[1:] for call in calls] == [("b", 2), ("a", 2), ("run", 3), ("n::c", 4), ("Box", 4)]
    assert index.all_calls() == calls


def test_a_static_function_is_called_from_where_it_is_compiled(index_of):
    index = index_of(
        {
            "a.c": '#include "lib/inline.h"\nstatic int step() { }\nint a() { step(); tiny(); }',
            "b.c": "int step() { }\nint b() { step(); tiny(); }",
            "lib/inline.h": "#include <stdio.h>\nstatic int tiny() { }",
        }
    )
    private, public = index.definitions("step")
    assert callers(index, private) == [("a", 3)]
    assert callers(index, public) == [("b", 2)]
    assert callers(index, *index.definitions("tiny")) == [("a", 3)]
    assert index.c.includes() == [("a.c", "lib/inline.h"), ("lib/inline.h", "stdio.h")]


def test_addresses_tables_and_macros_count_as_calls(index_of):
    source = """int work(int a) { }
        static handler table[] = { work };
        #define RUN(a) work(a)
        void by_address() { sort(work); }
        void by_table(int i) { table[i](1); }
        void by_macro() { RUN(1); }
        void by_parameter(int work) { use(work); }
        void by_local(S *s) { int work = s->work(); use(work); }
    """
    index = index_of({"a.c": source})
    assert callers(index, *index.definitions("work")) == [("by_address", 4), ("by_table", 5), ("by_macro", 6)]


def test_literals(index_of):
    source = r"""
        #include "name.h"
        static const char *words[] = { "begin", "x", "out of memory" };
        static const int crc[] = { 0x77073096, 0xee0e612c };
        int f(char *p, int n) {
            printf("%d items", n); emit("<a>");
            return !memcmp(p, "\x89PNG\r\n\032", 7) || n == 0xCAFE || n == 0xFFFF;
        }
    """
    index = index_of({"a.c": source, "tests/t.c": 'char *t = "only-in-tests";'})
    assert index.c.literals() == [b"\x89PNG\r\n\x1a", b"\xca\xfe", b"\xfe\xca", b"begin", b"<a>"]


def test_awkward_files(target_of):
    odd = os.fsdecode(b"caf\xe9 \xc3\xa9.c")
    target = target_of(
        {
            odd: b"/* \xe9 */\r\n#define A \\\r\n {\r\nint latin() {\r\n}\r\n",
            "bom.c": b"\xef\xbb\xbf#define B {\nint bom() { }",
            "binary.c": b"\0int binary() { }",
            "long.c": b"char a[] = {" + b"1," * 2_500_000 + b"};\nint after() { }",
        }
    )
    (target.source / "loop").symlink_to(".")
    (target.source / "self.c").symlink_to("self.c")
    os.mkfifo(target.source / "pipe.c")
    index = Index(target)
    index.refresh()
    spans = [function[:4] for function in index.functions()]
    assert spans == [("bom", "bom.c", 2, 2), ("latin", odd, 4, 5), ("after", "long.c", 2, 2)]


def test_only_changed_content_is_parsed_again(index_of, user, monkeypatch):
    index = index_of({"a.c": "int a() { }", "b.c": "int b() { }", "c.c": "int c() { a(); }"})
    parsed, parse_file = [], parsing.parse_file
    monkeypatch.setattr(parsing, "parse_file", lambda *both: parsed.append(both[0]) or parse_file(*both))
    root = user.tree({"a.c": "int a() { }", "b.c": "int other() { }"})
    (root / "c.c").unlink()
    index.refresh()
    assert parsed == ["b.c"]
    assert [function.name for function in index.functions()] == ["a", "other"]
    assert index.all_calls() == []


def test_workers_and_threads_agree_and_import_nothing_from_the_tree(target_of, monkeypatch, all_cores):
    files = {f"{n}.c": f"int f{n}() {{ g{n}(); }}" for n in range(3)}
    target = target_of(files | {"pickle.py": "raise SystemExit(1)"})
    monkeypatch.setattr(batches, "BATCH_BYTES", 1)
    monkeypatch.chdir(target.source)

    def callees(_):
        index = CFacts(target)
        index.refresh()
        return [(call.caller.name, call.callee) for call in index.all_calls()]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(callees, range(4))) == [[("f0", "g0"), ("f1", "g1"), ("f2", "g2")]] * 4


def test_calls_are_found_at_any_depth(index_of):
    chain = " else ".join(f"if (n == {number}) g{number}();" for number in range(400))
    callees = "".join(f"void g{number}(void) {{}}\n" for number in range(400))
    index = index_of({"a.c": f"{callees}void f(int n) {{ {chain} }}"})
    [caller] = index.definitions("f")
    assert {callee.name for callee in index.callees(caller)} == {f"g{number}" for number in range(400)}
