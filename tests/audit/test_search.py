"""What the fuzzing finds that plain libFuzzer is slow to."""

import signal
import zlib

LIBRARY = {
    "token.h": "int token_parse(const char *text, unsigned flags);",
    "token.c": """
        #include <string.h>
        static int shallow(const char *text) { return text[strlen(text) + 1]; }
        static int behind_a_flag(const char *text) { return text[strlen(text) + 2]; }
        static int long_token(const char *text) { char copy[5000]; return *strcpy(copy, text); }
        int token_parse(const char *text, unsigned flags) {
            if (*text % 2)
                return shallow(text);
            return flags & 4 ? behind_a_flag(text) : long_token(text);
        }
    """,
}


def test_it_gets_past_a_crash_in_half_of_all_inputs_to_a_flag_and_a_long_token(user):
    def found():
        return {finding["function"] for finding in user.json("ousast", "findings", "--target", tree)["findings"]}

    tree = user.tree(LIBRARY)
    with user.start("audit", "--target", tree) as process:
        try:
            user.wait_for(lambda: found() == {"shallow", "behind_a_flag", "long_token"})
        finally:
            process.send_signal(signal.SIGINT)
            process.communicate()
    assert process.returncode == 130


def test_cards_can_be_claimed_after_an_audit_without_a_model(new_auditor):
    user = new_auditor()
    card = user.json("state", "claim")
    assert card["function"] == "read_customs"
    assert "crc32(body, length) != CRC32_RESIDUE" in card["brief"]
    assert "#define MAX_ITEMS 8" in card["brief"]
    body = bytes([9, *bytes(18)])
    sealed = b"PRCLC\x17" + body + zlib.crc32(body).to_bytes(4, "little")
    assert f"closes card {card['id']}" in user.run("probe", user.testcase(sealed), "--confirm", status=1).stdout
    assert user.json("state", "show-recent")["claims"] == []
