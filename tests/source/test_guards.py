import pytest

from ousast.source.c.guards import Guard, guards
from ousast.source.facts import Function


@pytest.fixture
def guards_of(user):
    def find(body, callee=""):
        source = f"API(int) f(int n)\n{{\n{body}\n}}\n"
        line = source[: source.index("goal")].count("\n") + 1
        return guards(user.tree({"a.cc": source}), Function("f", "a.cc", 1, source.count("\n"), False), line, callee)

    return find


@pytest.mark.parametrize(
    ("body", "texts"),
    [
        ("goal();\nif (a) return;", []),
        ("if (a) x();\nelse if (b) goal();", ["must be false: a", "must be true: b"]),
        ("while (a) for (;b;) while (1) do goal(); while (c);", ["must be true: a", "must be true: b"]),
        ("for (auto item : items) goal();", ["must not be empty: items"]),
        ("if (a && (b || goal())) { }", ["must be true: a", "must be false: b"]),
        ("n = a ? 1 : goal();", ["must be false: a"]),
        ("if (a) { log(); goto out; }\nif (b) x();\ngoal();\nout: ;", ["must be false: a"]),
        ("if (a) return; else if (b) abort();\ngoal();", ["must be false: a", "must be false: b"]),
        ("if (a) x(); else return;\ngoal();", ["must be true: a"]),
        ("if (a) { if (b) return; }\nwhile (c) { if (d) break; }\ngoal();", []),
        ("if (a) return;\nif (b) goto out;\nif (c) return;\nout:\ngoal();", ["must be false: a"]),
        (
            "switch (n) { case 1: break; case 2: case 3:\nif (a) break;\ngoal(); }",
            ["must be 2 or 3: n", "must be false: a"],
        ),
        ("switch (n) { case 1: { return; } default:\ngoal(); }", ["must be none of the cases: n"]),
        ("#if A\nif (a) {\n#else\nif (b) {\ngoal();\n#endif\n}", ["must be true: b"]),
    ],
)
def test_conditions(guards_of, body, texts):
    assert [guard.text for guard in guards_of(body)] == texts


def test_a_guard_is_one_capped_line(guards_of):
    checksum, long = guards_of(f"if (crc(p, n) /* why */\n  != stored) return;\nif ({'a + ' * 200}1)\ngoal();")
    assert checksum == Guard(3, "must be false: crc(p, n) != stored")
    assert (long.line, len(long.text)) == (5, 200)


def test_the_callee_picks_among_the_calls_on_a_line(guards_of):
    assert guards_of("if (goal()) other();", "goal") == []
    assert guards_of("if (goal()) other();") == [Guard(3, "must be true: goal()")]
