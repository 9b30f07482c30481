import zlib
from contextlib import suppress

from ousast.findings.filing import Pending, abandoned

BODY = bytes([40]) + bytes(80)
SEALED = b"PRCLC" + bytes([len(BODY) + 4]) + BODY + zlib.crc32(BODY).to_bytes(4, "little")


def test_a_crash_whose_filing_was_cut_short_is_filed_by_the_next_command(new_auditor):
    user = new_auditor()
    (folder,) = user.workspace.glob("output/*/source")
    folder, harness = folder.parent, user.probe(SEALED, status=1)[0]["harness"]
    user.tree({"findings/0123/input": SEALED, "filing/torn": b'["0'}, folder)
    with (
        suppress(InterruptedError),
        Pending("0123", harness, "rule", "agent-3", None, SEALED).kept_in(folder / "filing"),
    ):
        raise InterruptedError

    user.probe("harmless")
    found = [one for one in user.json("ousast", "findings")["findings"] if one["function"] == "read_customs"]
    assert [one["found_by"] for one in found] == ["agent-3"]
    assert not (folder / "findings/0123").exists()
    assert not any((folder / "filing").iterdir())


def test_a_filing_that_is_under_way_is_left_alone(tmp_path):
    with Pending("0123", "main", "rule", "agent-3", None, b"a\nb").kept_in(tmp_path):
        assert (len(list(tmp_path.iterdir())), list(abandoned(tmp_path))) == (1, [])
    assert not any(tmp_path.iterdir())


def test_one_that_a_power_cut_damaged_blocks_no_other(tmp_path):
    (tmp_path / "1").write_bytes(bytes(4096) + b"a\nb")
    (tmp_path / "2").write_bytes(b'["0123", "main", "rule", "fuzzer", null]\nb')
    assert [pending.data for _, pending in abandoned(tmp_path)] == [b"b"]
