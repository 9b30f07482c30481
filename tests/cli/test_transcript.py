import json
import os


def line(role, content, **ids):
    return json.dumps({"type": role, "uuid": ids.get("uuid"), "message": {"id": ids.get("id"), "content": content}})


def call(number, name):
    return line("assistant", [{"type": "tool_use", "id": f"t{number}", "name": name, "input": {}}], id="m1")


def test_each_block_counts_once_and_no_content_is_shown(user):
    result = [{"type": "text", "text": "private!" * 5}, {"type": "image", "source": {"data": "x" * 999}}]
    lines = [
        line("user", "yes", uuid="u1"),
        line("user", "yes", uuid="u2"),
        line("assistant", [{"type": "thinking", "thinking": "t" * 10, "signature": "s" * 99}], id="m1"),
        line("assistant", [{"type": "text", "text": "a" * 30}], id="m1"),
        *(call(number, name) for number, name in enumerate(["\x1b[2J", "Read", "Read", "C", "D", "E", "F"])),
        line("user", [{"type": "tool_result", "tool_use_id": "t0", "content": result}], uuid="u3"),
        '{"type": "summary"}',
        "[]",
    ]
    file = user.tree({"s.jsonl": "\n".join([*lines, '{"type": "us', "", *lines, lines[0][:30]])}) / "s.jsonl"
    report = user.json("ousast", "tokens", "report", file)
    shares = {kind: figures["share"] for kind, figures in report["kinds"].items()}
    assert shares == {
        "tool_input": 0.14,
        "tool_results": 0.4,
        "thinking": 0.1,
        "assistant_text": 0.3,
        "user_text": 0.06,
    }
    assert (report["characters"], report["tool_calls"], report["unreadable_lines"]) == (100, 7, 2)
    assert (report["top_tools"][0], len(report["top_tools"])) == ({"name": "Read", "calls": 2}, 5)
    text = user.run("ousast", "tokens", "report", file).stdout
    assert "40.0%" in text
    assert "private" not in text
    assert "\x1b" not in text


def test_the_default_is_the_newest_session(user):
    assert "no transcript" in user.run("ousast", "tokens", "report", status=2).stderr
    files = {"z/old.jsonl": line("user", "old"), "a/new.jsonl": line("user", "newer"), "a/s/subagents/b.jsonl": "{}"}
    projects = user.tree(files, "home/.claude/projects")
    for age, name in enumerate(files):
        os.utime(projects / name, (age, age))
    assert user.json("ousast", "tokens", "report")["characters"] == 5
    assert "no messages" in user.run("ousast", "tokens", "report", projects / "a/s/subagents/b.jsonl", status=2).stderr
