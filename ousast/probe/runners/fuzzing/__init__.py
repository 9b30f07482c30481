"""Each language's own fuzzer. What one finds becomes a testcase, and is judged like any other."""

from pathlib import Path

from ousast.probe.recipe import Language
from ousast.probe.runners.fuzzing.atheris import AtherisFuzzer
from ousast.probe.runners.fuzzing.fuzzer import Fuzzer
from ousast.probe.runners.fuzzing.go import GoFuzzer
from ousast.probe.runners.runner import Runner

__all__ = ["Fuzzer", "fuzzer_for"]


def fuzzer_for(runner: Runner) -> type[Fuzzer] | None:
    packages = (Path(folder).glob("lib/python*/site-packages/atheris") for folder in runner.toolchain.folders)
    if runner.language is Language.PYTHON and any(map(any, packages)):
        return AtherisFuzzer
    return GoFuzzer if runner.language is Language.GO else None
