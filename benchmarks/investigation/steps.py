"""The steps that both sides take: two reads, a search, three misses and a crash."""

from benchmarks.script import CHECKOUT

SOURCE = CHECKOUT / "benchmarks/targets/sample-c"
FILE = "parcel.c"
BUGGY_FUNCTION = "read_customs"
READS = (BUGGY_FUNCTION, "parcel_parse")
PATTERN = "MAX_ITEMS"
TESTCASE = "case"


def _script(seal: str) -> str:
    return "\n".join(
        [
            "import zlib",
            "body = bytes([40]) + bytes(80)",
            f"body += {seal}",
            f'open("{TESTCASE}", "wb").write(b"PRCLC" + bytes([len(body)]) + body)',
        ]
    )


MISSES = (
    _script("bytes(4)"),
    _script('zlib.adler32(body).to_bytes(4, "little")'),
    _script('zlib.crc32(body).to_bytes(4, "big")'),
)
CRASH = _script('zlib.crc32(body).to_bytes(4, "little")')
