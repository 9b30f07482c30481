import pytest

from ousast.findings.minimise import minimise


@pytest.mark.parametrize(
    ("data", "needed"),
    [
        (b"key" + bytes(5000), [b"key"]),
        (bytes(5000) + b"key", [b"key"]),
        (bytes(300) + b"open" + bytes(777) + b"shut" + bytes(9), [b"open", b"shut"]),
        (b"x", [b"x"]),
        (b"", []),
    ],
    ids=["start", "end", "apart", "one byte", "empty"],
)
def test_only_what_the_crash_needs_is_left(data, needed):
    def still_crash(inputs):
        return [all(part in one for part in needed) for one in inputs]

    assert minimise(data, still_crash, 60) == b"".join(needed)


def test_without_time_the_input_is_left_as_it_is():
    assert minimise(b"abcdef", lambda inputs: [True] * len(inputs), 0) == b"abcdef"
