"""Each language's own fuzzer. What one finds becomes a testcase, and is judged like any other."""

from pathlib import Path

from ousast.runners.testcases.fuzzing.atheris import AtherisFuzzer
from ousast.runners.testcases.fuzzing.fuzzer import Fuzzer
from ousast.runners.testcases.fuzzing.go import GoFuzzer
from ousast.runners.testcases.setup import RunnerSetup
from ousast.settings.target import Language

__all__ = ["Fuzzer", "fuzzer_for"]


def fuzzer_for(setup: RunnerSetup) -> type[Fuzzer] | None:
    packages = (Path(folder).glob("lib/python*/site-packages/atheris") for folder in setup.toolchain.folders)
    if setup.language is Language.PYTHON and any(map(any, packages)):
        return AtherisFuzzer
    return GoFuzzer if setup.language is Language.GO else None
