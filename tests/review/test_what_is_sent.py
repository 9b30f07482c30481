"""A whole audit with a model, on a tree with ignored code and odd names."""

from benchmarks.scripted_provider import Call, Say, ScriptedProvider

HANDLER = "import os\ndef {}(request):\n    os.system('{} ' + request.args['name'])\n"


def test_ignored_code_is_traced_but_not_sent_and_a_files_name_stays_text(user):
    files = {
        "a\nForged\x1b\u202e\udcff.py": HANDLER.format("listing", "ls"),
        "made.py": HANDLER.format("generated", "needle"),
        "main.py": "import made\n",
        ".gitignore": "made.py\n",
    }
    with ScriptedProvider(
        lambda messages: Say("No.") if messages[2:] else Call("search", pattern="system")
    ) as provider:
        options = ("--target", user.tree(files), "--agents", 1, "--iterations", 3, "--wall", "60s")
        with user.start(*user.hire(provider), *options) as process:
            said = "".join(process.communicate())
    sent = "".join(str(message.get("content")) for request in provider.requests for message in request["messages"])
    assert ("Card " in sent, "'ls '" in sent, "needle" in sent) == (True, True, False)
    for unwanted in ("\nForged", "\x1b", "\u202e", "Traceback"):
        assert unwanted not in sent + said
    assert "generated" in user.run("ousast", "findings").stdout
