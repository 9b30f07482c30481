import time

import pytest

from ousast.source.c.parsing import parse_file


def sinks(body):
    (symbol,) = parse_file("a.cc", f"void f(char *in, int n, S *s) {{ {body} }}".encode()).symbols
    return [f"{sink.operation} {sink.unchecked}".strip() for sink in symbol.sinks]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("memcpy(out, in, n);", ["copy n"]),
        ("if (n > 8) return; memcpy(out, in, n);", ["copy"]),
        ("memcpy(out, in, n); if (n > 8) return;", ["copy n"]),
        ("memcpy(out, in, sizeof(*s)); memcpy(out, in, MIN(n, 8));", ["copy", "copy"]),
        ("if (in == NULL) return; strcpy(out, in);", ["copy in"]),
        ("if (s->a < 4 && s->b) t[s->a] = t[s->b];", ["write", "index s->b"]),
        ("x = n < 4 && t[n];", ["index"]),
        ("int size = in[0] << 8; p = xmalloc(size);", ["allocation size"]),
        ("int size = n; size = 4; p = malloc(size);", ["allocation"]),
        ("int c = getc(file); t[c]++; t[c & 7]++;", ["index c", "index"]),
        ("if (k > 1) return; fread(&k, 4, 1, file); p = new char[k];", ["copy", "allocation k"]),
        ("char a[SIZE], b[8]; char c[n];", ["allocation n"]),
        ("*p++ = 1; free(p); delete s; spread(a, b, n);", ["write", "release", "release"]),
        ('/* strcpy(out, in); */ puts("t[n]");', []),
    ],
)
def test_operations_and_the_input_that_they_trust(body, expected):
    assert sinks(body) == expected


@pytest.mark.parametrize("piece", ["t[", "memcpy(", "a->", "a ", "x=n;t[x];"])
def test_repetitive_text_takes_no_quadratic_time(piece):
    started = time.process_time()
    sinks(piece * 5_000 + "t[n];")
    assert time.process_time() - started < 2
