from benchmarks.scripted_provider import Call
from benchmarks.scripted_reviewer import ScriptedReviewer

ROUTE = """\
from flask import Flask, redirect, request

app = Flask(__name__)


@app.route("/{0}")
def {0}():
    return redirect(request.args["next"])
"""


def test_a_program_orders_the_hunts_and_its_scores_are_bought_once(compiled):
    user, reviewer, firsts = compiled.user, ScriptedReviewer(lambda _: "safe"), []

    for favourite in ("apple", "mango"):

        def script(messages, favourite=favourite):
            if "## Candidate" not in messages[-1]["content"]:
                return reviewer(messages)
            return Call(
                "decide", why="Seen.", verdict="flawed" if favourite in compiled.candidate(messages) else "safe"
            )

        compiled.script = script
        source = user.tree(
            {f"{name}.py": ROUTE.format(f"{name}_{len(firsts)}") for name in ("apple", "mango")}, favourite
        )
        command = ("audit", "--target", source, "--model", "scripted", "--agents", 1)
        command += ("--config", compiled.config('embeddings = "scripted-embedder"'))
        reviewer.hunts.clear()
        assert len(user.json(*command, env={"SCRIPTED_KEY": "test-key"})["cleared"]) == 2
        firsts.append(reviewer.hunts[0][0].file)
    assert firsts == ["apple.py", "mango.py"]
    assert {"score", "embed"} <= {row["task"] for row in user.ledger()}
    assert user.json(*command, env={"SCRIPTED_KEY": "test-key"})["usd"] == 0
