import time

import pytest

from ousast.source.c.parsing import parse_file


def found(source, kind="function"):
    return [symbol.name for symbol in parse_file("a.h", source.encode()).symbols if symbol.kind == kind]


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("API(char *) f(int a) { return 0; }", ["f"]),
        ("API(int) CRC32(const char *p) { return 0; }", ["CRC32"]),
        ("int EXPORT f(a, cmp) char *a; int (*cmp)(); { return 0; }", ["f"]),
        ("main(argc, argv) char **argv; { }", ["main"]),
        ("EXTERN int EXPORT f OF((int a)); int g(void) { }", ["g"]),
        ("void (*handler(int number))(int) { }", ["handler"]),
        ("int (isspace)(int c) { }", ["isspace"]),
        ("static int CALL PREFIX(scan)(int a) { }", ["scan"]),
        ("HANDLER(add) { } TEST(suite, one) { }", ["add", "TEST(suite,one)"]),
        ("Define(a, b *c)\n\nOperation(add)\n{ }", ["add"]),
        ("__attribute__((cold)) struct item *f(int a) LOCKS(mutex) { }", ["f"]),
        ("#ifdef A\nint f(int a) {\n#else\nint f(long a) {\n#endif\n}\nint g() { }", ["f", "g"]),
        ("#if A\nint f() { }\n#elif B\nint g() { }\n#endif\n#if 0\nint h() { it's\n#endif", ["f", "g"]),
        ("int f() {\n  if (a) { END\n}\nint g() { }", ["f", "g"]),
        ('#ifdef __cplusplus\nextern "C" {\n#endif\nint f() { }\n#ifdef __cplusplus\n}\n#endif', ["f"]),
        ('int f() { a(\'{\', "{", R"x("{)x", 1\'000); /* { */ } // {\nint g() { }', ["f", "g"]),
        ("#define OPEN /* a\n b */ { \\\n {\nint f() { }", ["f"]),
        ("int table[] = { 1 }; auto twice = [](int a) { return a; };", []),
        (
            "namespace a::b { class LIB X final : Y<int> { public: X(int) : m{1}, n(2) { } ~X() { } }; }",
            ["a::b::X::X", "a::b::X::~X"],
        ),
        ("template <class T = int> Box<T> &Box<T>::get(T a = {}) const noexcept { }", ["Box::get"]),
        ("template <int N> enable_if_t<N >= 8, bool> f() { } auto g() -> decltype(f()) { }", ["f", "g"]),
        (
            "struct V { bool operator < (V) { } int operator()(int) { } operator bool() { } };",
            ["V::operator<", "V::operator()", "V::operator bool"],
        ),
        ("void *operator new[](size_t n) { }", ["operator new[]"]),
        ("namespace n { struct V { friend bool operator==(V, V) { } }; }", ["n::operator=="]),
    ],
)
def test_functions(source, names):
    assert found(source) == names


def test_other_definitions():
    source = """
        #define LIMIT 4
        typedef struct { int member; } item, *item_ptr;
        typedef int (*callback)(int);
        struct node { struct node *next; } root;
        enum colour { RED, GREEN = LIMIT };
        static const char *names[LIMIT] = { "a" }, *spare;
        extern int elsewhere;
        struct later;
        int prototype(int a);
        int old(a) int a; { }
    """
    assert found(source, "macro") == ["LIMIT"]
    assert found(source, "type") == ["item", "item_ptr", "callback", "node", "colour"]
    assert found(source, "constant") == ["RED", "GREEN"]
    assert found(source, "global") == ["root", "names", "spare"]


@pytest.mark.parametrize("unit", ["{", "(", "a ", "{1,2},", "namespace a{", '"', "/*", "<"])
def test_a_long_line_of_anything_takes_little_time(unit):
    started = time.process_time()
    assert found("int f() { }\n" + unit * (200_000 // len(unit)) + ";") == ["f"]
    assert time.process_time() - started < 3
