import json
import os

from benchmarks.scripted_provider import HttpError, Say, ScriptedProvider


def bulk_read(user, provider, *words, config=None, **options):
    hired = "--model", "scripted", "--config", config or provider.config(user.folder)
    return user.run("ousast", "tokens", "bulk-read", "Where is it?", *words, *hired, **options)


def test_the_cheap_tier_reads_numbered_chunks_and_the_project_stays_clean(user):
    tree, chunks = user.tree({"a.c": "x" * 50_000 + "\n" + "line\n" * 400}), []

    def script(messages):
        chunks.append(messages[-1]["content"])
        return Say("NOTHING" if len(chunks) == 1 else "a.c:401 here \x1b[2J")

    with ScriptedProvider(script, any_model=True) as provider:
        config = provider.config(user.folder)
        strong = config.read_text()
        config.write_text(strong + strong.replace("scripted", "small") + '[tiers]\ncheap = "small"\n')
        result = bulk_read(user, provider, "a.c", config=config, cwd=tree)
    assert {request["model"] for request in provider.requests} == {"small"}
    assert chunks[0].startswith("== a.c:1-400\n1 " + "x" * 239 + "…\n2 line\n")
    assert chunks[1].startswith("== a.c:401-401\n401 line\n")
    assert result.stdout == "== a.c:401-401\na.c:401 here \\x1b[2J\n"
    assert "Chunks read: 2 of 2" in result.stderr
    assert os.listdir(tree) == ["a.c"]


def test_it_stops_under_five_cents_and_says_where(user):
    tree = user.tree({"a.c": "int some_counter = other_counter + 1;\n" * 20_000})
    with ScriptedProvider(lambda _: Say("a.c:1 here")) as provider:
        result = bulk_read(user, provider, "a.c", "--workspace", user.workspace, "--json", cwd=tree)
    record = json.loads(result.stdout)
    done = len(provider.requests)
    assert 0 < done == record["chunks_read"] == len(user.ledger()) - 1
    assert (record["stop_reason"], record["stopped_before"]) == ("budget", f"a.c:{400 * done + 1}-{400 * done + 400}")
    assert record["usd"] <= 0.05
    assert (user.workspace / "logs/.gitignore").exists()


def test_an_unpriced_model_needs_a_ceiling_in_tokens_and_a_failure_keeps_the_answers(user):
    tree, steps = user.tree({"a.c": "line\n" * 401}), iter([Say("a.c:1 here"), HttpError(401)])
    with ScriptedProvider(lambda _: next(steps)) as provider:
        config = provider.config(user.folder)
        config.write_text(config.read_text().partition("price")[0])
        assert "--max-tokens" in bulk_read(user, provider, "a.c", config=config, cwd=tree, status=2).stderr
        result = bulk_read(user, provider, "a.c", "--max-tokens=20000", config=config, cwd=tree, status=3)
    assert result.stdout.startswith("== a.c:1-400\na.c:1 here\n[Stopped before a.c:401-401.")


def test_nothing_is_sent_without_a_model_or_with_a_secret_among_the_files(user):
    tree = user.tree({"a.c": "int a;", ".env": "A=1"})
    (tree / "notes.txt").symlink_to(".env")
    assert "--model" in user.run("ousast", "tokens", "bulk-read", "Why?", tree / "a.c", status=2).stderr
    with ScriptedProvider(lambda _: Say("")) as provider:
        assert "secrets" in bulk_read(user, provider, "a.c", "notes.txt", cwd=tree, status=2).stderr
    assert not provider.requests
