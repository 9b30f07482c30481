"""Each reader gives back the stack from which its language's report was printed, and survives any damage to it."""

import random

import pytest

from ousast.runners.testcases.language import language_class
from ousast.runners.testcases.tracebacks import mentioned_places, readable, sanitizer_stack


def python(stack):
    calls = "".join(
        f'  File "{path}", line {line}, in {name}\n    a[1]\n    ~^^^\n' for name, path, line in stack[::-1]
    )
    earlier = 'Traceback (most recent call last):\n  File "x.py", line 1, in f\nKeyError: 1\n\nDuring handling:\n\n'
    return f"{earlier}Traceback (most recent call last):\n{calls}IndexError: boom\n"


def node(stack):
    calls = "".join(f"    at Object.{name} [as other] (file://{path}:{line}:7)\n" for name, path, line in stack)
    return f"/a.js:1\n  a();\n  ^\n\nRangeError: boom\n{calls}\nNode.js v20.1.0\n"


def go(stack):
    calls = "".join(f"a.org/b%2ec.{name}({{0x1?, 0x2}})\n\t{path}:{line} +0x1d\n" for name, path, line in stack)
    again = "main.deferred()\n\t/a.go:1 +0x1\npanic({0x1, 0x2})\n\t/go/src/runtime/panic.go:884 +0x2\n"
    return f"panic: boom [recovered]\n\ngoroutine 7 [running]:\n{again}{calls}created by main.main\n\t/m.go:3 +0x1\n"


def rust(stack):
    calls = "".join(
        f"  {at}: shop::{one[0]}::{{{{closure}}}}\n      at {one[1]}:{one[2]}:5\n" for at, one in enumerate(stack)
    )
    return f"\nthread 'main' (3) panicked at a.rs:1:1:\nboom\nstack backtrace:\n{calls}note: Some details are omitted\n"


def java(stack):
    calls = "".join(f"\tat Outer${name}({path}:{line})\n" for name, path, line in stack)
    return f'Exception in thread "main" java.lang.Oops: boom\n{calls}'


PRINTERS = {
    "python": (python, "py"),
    "node": (node, "js"),
    "go": (go, "go"),
    "rust": (rust, "rs"),
    "java": (java, "java"),
}


def read_failure(language, output):
    return language_class(language).read_traceback(readable(output))


def made_up(chance, language):
    def word():
        return "".join(chance.choices("abcxyz_", k=chance.randint(1, 9)))

    owner, folder = ("Cart.", "") if language == "java" else ("", f"/job/{word()} {word()}/")
    ending = PRINTERS[language][1]
    return [
        (owner + word(), f"{folder}{word()}.{ending}", chance.randint(1, 9999)) for _ in range(chance.randint(1, 9))
    ]


@pytest.mark.parametrize("language", PRINTERS)
def test_a_stack_is_read_back_by_its_own_reader_and_under_a_custom_command(language):
    chance = random.Random(language)
    for _ in range(60):
        stack = made_up(chance, language)
        for reader in (language, "custom"):
            failure = read_failure(reader, "starting up\n" + PRINTERS[language][0](stack))
            assert (failure.rules, failure.message[-4:]) == (language_class(language).rules, "boom")
            assert [frame[:3] for frame in failure.stack] == stack


@pytest.mark.parametrize("language", PRINTERS)
def test_damaged_output_raises_nothing(language):
    chance = random.Random(language)
    for _ in range(200):
        text = list(PRINTERS[language][0](made_up(chance, language)))
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(len(text) + 1)
            text[at : at + chance.randint(0, 30)] = chance.choice(
                ["", "\n", "(", "9" * 5000, ":", "WARNING: DATA RACE"]
            )
        read_failure("custom", "".join(text))
        mentioned_places("".join(text))
        sanitizer_stack("".join(text))


def test_a_race_has_two_accesses_and_the_places_where_their_goroutines_began():
    parts = [
        "Read at 0x1 by goroutine 8:",
        "Previous write at 0x1 by main goroutine:",
        "Goroutine 8 (running) created at:",
    ]
    report = "\n".join(f"{head}\n  a/b.(*T).F{at}()\n      /t.go:{at + 1} +0x1\n" for at, head in enumerate(parts))
    failure = read_failure("go", f"==================\nWARNING: DATA RACE\n{report}==================\n")
    stacks = (failure.stack, failure.rival, failure.spawners)
    assert [[frame.function for frame in stack] for stack in stacks] == [["T.F0"], ["T.F1"], ["T.F2"]]
