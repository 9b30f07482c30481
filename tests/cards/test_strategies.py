"""A small library with a history and a peer, which gives each strategy a card to write."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from benchmarks.scripted_provider import Call, Say, ScriptedProvider
from ousast.cards.cards import Cards
from ousast.cards.closing import Closings
from ousast.cards.strategy import Strategy
from ousast.cards.writer import CardWriter
from ousast.findings.filing import Finder
from ousast.findings.probes import ProbeRequest, open_probes
from ousast.sandbox.local import Sandbox
from ousast.storage import digest
from ousast.workspace import find_target

HEADER = """\
#include <stddef.h>
typedef struct note { char *text; size_t length; char tag[8]; size_t tag_length; } note;
note *note_new(void);
void note_free(note *);
void note_replace_text(note *, const char *text);
/* Reads one field. A label has at most 15 characters. */
int note_parse(const char *data, size_t size);
int note_scan(const char *data, size_t size);
/* note_decode gives back exactly what note_encode was given. */
int note_encode(const char *byte);
int note_decode(const char *code);
"""
COPY = """
static int {name}(const char *{data}, size_t size) {{
    char field[16];
    size_t length = (unsigned char){data}[1];
    if (length + 2 > size) return -1;
{check}    memcpy(field, {data} + 2, length);
    field[length] = 0;
    return atoi(field);
}}
"""
CHECK = "    if (length >= sizeof field) return -2;\n"
SUM = """
static int {name}(const char *data, size_t size) {{
    static const int weights[4] = {{1, 3, 5, 7}};
    int total = 0;
    for (size_t at = 1; at < size; at++) {{
{check}        total += weights[data[at] - '0'] * (int)at;
    }}
    return total % 11;
}}
"""
REST = """
note *note_new(void) { return calloc(1, sizeof(note)); }
void note_free(note *n) { free(n->text); free(n); }
void note_replace_text(note *n, const char *text) {
    free(n->text);
    n->text = strdup(text);
}
int note_encode(const char *byte) { return *byte == '~' ? 0 : *byte ^ 1; }
int note_decode(const char *code) { return *code ^ 1; }

static void push_tag(note *n, char letter) {
    assert(n->tag_length < 8);
    n->tag[n->tag_length] = letter;
}

static int read_tag(const char *data) {
    note n = {0};
    n.tag_length = data[1] & 15;
    push_tag(&n, 't');
    return n.tag[0];
}

int note_parse(const char *data, size_t size) {
    if (size < 2) return 0;
    if (data[0] == 'N') return read_name(data, size);
    if (data[0] == 'L') return read_label(data, size);
    if (data[0] == 'U') return read_unit(data, size);
    if (data[0] == 'S') return weigh(data, size);
    return data[0] == 'T' ? read_tag(data) : 0;
}

int note_scan(const char *data, size_t size) { return note_parse(data, size); }
"""
DRIVER = """\
#include <stdint.h>
#include <stdlib.h>
#include "note.h"
static void {name}(int holds) {{ if (!holds) abort(); }}
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {{
    if (size < 1) return 0;
    char code = note_encode((const char *)data);
    {name}((char)note_decode(&code) == (char)data[0]);
    return 0;
}}
"""


def library(check):
    copies = [("read_name", "data", check), ("read_label", "bytes", ""), ("read_unit", "input", "")]
    includes = '#include <assert.h>\n#include <stdlib.h>\n#include <string.h>\n#include "note.h"\n'
    functions = [COPY.format(name=name, data=data, check=check) for name, data, check in copies]
    return {"note.h": HEADER, "note.c": "".join([includes, *functions, SUM.format(name="weigh", check=""), REST])}


def commit(user, files, name, message):
    folder = user.tree(files, name)
    for command in (["init"], ["add", "."], ["-c", "user.name=A", "-c", "user.email=a@b", "commit", "-m", message]):
        subprocess.run(["git", "-C", folder, *command], env=user.env, check=True, capture_output=True)
    return folder


@pytest.fixture(scope="module")
def written(new_user):
    user = new_user()
    commit(user, library(""), "tree", "Start")
    tree = commit(user, library(CHECK), "tree", "Fix an overflow in names")
    commit(user, {"sum.c": SUM.format(name="checksum", check="")}, "peer", "Start")
    digits = "        if (data[at] < '0' || data[at] > '3') return -1;\n"
    peer = commit(user, {"sum.c": SUM.format(name="checksum", check=digits)}, "peer", "Fix an out-of-bounds read")
    target = find_target(str(tree), user.workspace)
    peers = [f"file://{peer}", "../nowhere", f"file://{peer}-gone", str(user.workspace)]
    (target.folder / "target.toml").write_text(f'threat = "Notes come from strangers."\npeers = {json.dumps(peers)}')
    with open_probes(target, Sandbox(target.folder / "jobs"), print) as probes:
        for harness in probes.runner.choose("note_parse") + probes.runner.choose("note_scan"):
            for data in (b"xy", b"N\0"):
                probes.runner.corpus.share(data)
                probes.runner.coverage.record(harness, {digest(data): probes.runner.survey([data], harness)[0].hits})
        probes.probe([b"L " + b"a" * 32], ProbeRequest(Finder("user"), "note_parse", confirm=True))
        writer = CardWriter([probes])
        writer.refresh()
        yield SimpleNamespace(user=user, tree=tree, probes=probes, writer=writer)


def briefs(written, strategy):
    return dict(written.probes.board.rows("SELECT function, brief FROM cards WHERE strategy = ?", strategy))


@pytest.mark.parametrize(
    ("strategy", "function", "parts"),
    [
        ("boundary", "read_name", ["memcpy(field, data + 2, length);"]),
        ("variants", "read_unit", ["in read_label", "b'L", "memcpy(field, bytes + 2", "memcpy(field, input + 2"]),
        ("past-fixes", "read_unit", ["Fix an overflow in names", f"+{CHECK}", "lacks that fix", "data[0] == 'U'"]),
        ("past-fixes", "read_name", ["get around it", f"+{CHECK}"]),
        ("peer-fixes", "weigh", ["its checksum", "+        if (data[at] < '0'", "static int weigh("]),
        ("invariants", "push_tag", ["asserts `n->tag_length < 8`", "n.tag_length = data[1] & 15;"]),
        ("spec", "note_parse", ["A label has at most 15 characters."]),
        ("lifetime", "note_replace_text", ["free(n->text);", "note *note_new()", "void note_free(note *"]),
        ("properties", "note_encode", ["note_decode should read back", "gives back exactly"]),
    ],
)
def test_a_card_carries_its_evidence_and_the_threat_model(written, strategy, function, parts):
    for part in (*parts, "Notes come from strangers."):
        assert part in briefs(written, strategy)[function]


def test_there_is_no_card_without_evidence(written):
    assert briefs(written, "peer-fixes").keys() == {"weigh"}
    assert briefs(written, "past-fixes").keys() == {"read_name", "read_unit"}
    assert "weigh" not in briefs(written, "variants")


def test_a_peer_that_cannot_be_read_is_a_note(written):
    assert [note[:6] for note in written.probes.runner.notes if "target.toml" in note] == ["Peer 2", "Peer 3", "Peer 4"]


def test_a_blocked_broad_card_comes_back_by_another_route_until_none_is_left(written):
    cards, seen = Cards(written.probes.board), []
    while card := cards.claim("blocked", Strategy.BOUNDARY):
        seen += [card] * (card.function == "read_name")
        Closings(written.probes.board).close("blocked", "blocked", "This harness is in the way.")
        cards.start_run()
        written.writer.refresh()
    first, second = seen
    assert (first.id, first.score) == (second.id, 2 * second.score)
    assert {first.harness, second.harness} == {"note_parse", "note_scan"}


def test_a_threat_model_is_capped_and_changes_no_build(written):
    probes = written.probes
    other = written.user.settings('threat = "Another."\npeers = ["elsewhere"]')
    with other, open_probes(probes.target, probes.runner.sandbox, print) as again:
        assert again.confirmer.epoch == probes.confirmer.epoch
    with written.user.settings(f'threat = "{"x" * 501}"'):
        assert "at most 500" in written.user.run("probe", written.user.testcase("a"), status=2).stderr


def test_a_violated_property_is_one_finding_that_waits_for_the_check(written):
    user, questions = written.user, []

    def violate(name, status):
        driver = user.testcase(DRIVER.format(name=name))
        harness = user.run("state", "add-driver", driver).stdout.split()[3].rstrip(":")
        return user.probe("~~", options=("--harness", harness, "--confirm"), status=status)[0]

    def violations():
        return [one for one in user.json("ousast", "findings")["findings"] if one["kind"] == "property-violation"]

    def script(messages):
        if not messages[1]["content"].startswith("The driver"):
            return Say("Nothing.")
        questions.append(messages[1]["content"])
        return Call("decide", why="The header promises it.", verdict="sound")

    assert violate("check", status=0)["reason"] == "the driver's fault"
    violate("property_round_trip", status=1)
    (finding,) = violations()
    assert (finding["status"], finding["severity"], finding["function"]) == ("unverified", "low", "property_round_trip")
    assert user.reproduce(finding["bundle"], written.tree).returncode == 1

    with ScriptedProvider(script) as provider, user.start(*user.hire(provider), "--agents", 1) as audit:
        user.wait_for(
            lambda: audit.poll() is not None or written.probes.crashes.get(finding["id"]).status != "unverified"
        )
    assert [(one["id"], one["status"]) for one in violations()] == [(finding["id"], "confirmed")]
    assert "gives back exactly" in questions[0]
