import json
import re
import shutil
import subprocess

import pytest

from benchmarks.scripted_provider import EMBEDDER, Call, ScriptedProvider

CALLS = {"command-injection": "shell", "sql-injection": "query", "path-traversal": "fetch"}


class Pupil:
    """A user with a provider. Each line of a generated example names its repository, so a leak can be seen."""

    def __init__(self, user, provider):
        self.user = user
        self.provider = provider

    @staticmethod
    def rows(repositories, each=4):
        for number in range(repositories):
            for place in range(each):
                family, call = list(CALLS.items())[(number + place // 2) % len(CALLS)]
                name, guard = f"repo{number}x{place}", "raw" if place % 2 else "vetted"
                code = f"def {name}({name}_in):\n    {name}_arg = {guard}({name}_in)\n    {call}({name}_arg)"
                label = "flawed" if place % 2 else "safe"
                yield {"repository": f"repo{number}", "family": family, "label": label, "code": code, "line": 3}

    @staticmethod
    def candidate(messages):
        return messages[-1]["content"].rpartition("## Candidate")[2]

    @classmethod
    def reads_well(cls, messages):
        return Call("decide", why="Seen.", verdict="flawed" if "raw(" in cls.candidate(messages) else "safe")

    def add(self, rows, name="examples.jsonl"):
        file = self.user.tree({name: "".join(f"{json.dumps(row)}\n" for row in rows)}, "files") / name
        return self.user.json("ousast", "learn", "add", file)

    def config(self, learn=""):
        path = self.provider.config(self.user.folder)
        embedder = (
            f'[models.{EMBEDDER}]\nbase_url = "{self.provider.base_url}"\nkey_env = "SCRIPTED_KEY"\n'
            "price = { input = 1.0, output = 0.0 }\n"
        )
        path.write_text(f"{path.read_text()}{embedder}[learn]\n{learn}\n")
        return path

    def learn(self, *words, learn="", **options):
        arguments = ("--model", "scripted", "--config", self.config(learn))
        return self.user.json("ousast", "learn", *words, *arguments, env={"SCRIPTED_KEY": "test-key"}, **options)

    def replay(self, *words, learn="", **options):
        """With no key in the environment."""
        return self.user.run("ousast", "learn", *words, "--replay", "--config", self.config(learn), **options)

    def prompts(self):
        """Of each request: the repository of the candidate, and all that came before the candidate."""
        for request in self.provider.requests:
            before, _, candidate = json.dumps(request["messages"]).rpartition("## Candidate")
            yield re.search(r"repo\d+x", candidate)[0], before


@pytest.fixture
def pupil(user):
    with ScriptedProvider(lambda messages: pupil.script(messages), key="test-key") as provider:
        pupil = Pupil(user, provider)
        pupil.script = Pupil.reads_well
        yield pupil


@pytest.fixture(scope="session")
def first_compile(new_user):
    with ScriptedProvider(Pupil.reads_well, key="test-key") as provider:
        pupil = Pupil(new_user(), provider)
        pupil.add(Pupil.rows(16))
        pupil.result = pupil.learn("compile", "--limit", 3)
    return pupil


@pytest.fixture
def compiled(pupil, first_compile):
    """A pupil with sixteen repositories and a program, whose provider has had no request yet."""
    shutil.copytree(first_compile.user.workspace / "logs", pupil.user.workspace / "logs")
    pupil.program = first_compile.result["program"]
    return pupil


@pytest.fixture
def commit(user):
    def commit(subject, files, name="tree"):
        tree = user.tree(files, name)
        git = ["git", "-C", tree, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", subject]):
            subprocess.run([*git, *words], env=user.env, check=True)
        return tree

    return commit
