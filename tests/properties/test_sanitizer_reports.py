"""A report gives back the crash from which it was printed, whatever surrounds it."""

import random

from ousast.runners.sanitizer_reports import SanitizerReport, read_report

CHATTER = ("parsing record 7", "#1 of 3 done", "ERROR: bad header", "SUMMARY: 3 records", "READ more", "\x1b[1m é")


def stack(chance):
    """The addresses in the harness, and their lines among those of libraries."""
    frames = [("/job/harness", chance.randrange(1, 1 << 32)) for _ in range(chance.randint(1, 12))]
    for _ in range(chance.randint(0, 3)):
        frames.insert(chance.randint(0, len(frames)), ("/lib/libstdc++.so.6", chance.randrange(1 << 20)))
    lines = (
        f"    #{n} {at + (0x55 << 40):#x}  ({file}+{at:#x}) (BuildId: 5e)\n" for n, (file, at) in enumerate(frames)
    )
    return tuple(at for file, at in frames if file == "/job/harness"), "".join(lines) + "\n"


def crash(chance):
    kind = chance.choice(("heap-buffer-overflow", "heap-use-after-free", "stack-buffer-overflow", "SEGV"))
    access, address = chance.choice(("READ", "WRITE")), chance.randrange(1 << chance.choice((12, 13, 40)))
    (where, text), freed, allocated = stack(chance), (), ()
    if kind == "SEGV":
        text = f"on unknown address {address:#014x} (pc 0x1)\n==7==Caused by a {access} memory access.\n{text}"
    else:
        text = f"on address {address:#x} at pc 0x1\n{access} of size {chance.randint(1, 99)} at 0x1 thread T0\n{text}"
    if kind == "heap-use-after-free":
        freed, lines = stack(chance)
        text += f"freed by thread T0 here:\n{lines}previously "
    if kind.startswith("heap"):
        allocated, lines = stack(chance)
        text += f"allocated by thread T0 here:\n{lines}"
    report = SanitizerReport(kind, access, True, kind == "SEGV" and address < 4096, where, freed, allocated)
    return report, f"==7==ERROR: AddressSanitizer: {kind} {text}SUMMARY: AddressSanitizer: {kind} (/job/harness+0x1)\n"


def chatter(chance):
    return "".join(f"{line}\n" for line in chance.choices(CHATTER, k=chance.randint(0, 5)))


def test_a_crash_is_read_back_from_among_chatter_and_lesser_reports():
    chance = random.Random(1)
    for _ in range(300):
        report, text = crash(chance)
        lesser = f"a.c:1:2: runtime error: shift exponent 40 is too large\n{stack(chance)[1]}"
        before = chatter(chance) + lesser * (0 if report.near_zero else chance.randint(0, 2))
        assert read_report(before + text + chatter(chance)) == report
        assert read_report(chatter(chance)) is None


def test_a_report_that_is_cut_off_gives_the_start_of_each_stack_and_nothing_made_up():
    chance = random.Random(2)
    for _ in range(6):
        whole, text = crash(chance)
        for end in range(0, len(text), 3):
            if part := read_report(text[:end]):
                assert all(short == full[: len(short)] for short, full in zip(part[4:], whole[4:], strict=True))
                assert part.kind == whole.kind or "\n" not in text[:end]


def test_a_damaged_report_has_a_kind_and_only_addresses_that_it_shows():
    chance = random.Random(3)
    for _ in range(1000):
        text = crash(chance)[1]
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(chance.choice((40, len(text) + 1)))
            text = (
                text[:at]
                + chance.choice(("", "\n", " \n", "\t\n", "(", "#0 ", "\0"))
                + text[at + chance.randint(0, 30) :]
            )
        if report := read_report(text[: chance.choice((31, 32, 33, None))]):
            assert report.kind
            assert all(f"{at:x})" in text for stack in report[4:] for at in stack)
