"""The doctor's trials of this machine. Each says what it found, or raises CannotRun with the remedy."""

from ousast.errors import CannotRun
from ousast.sandbox.job import Job
from ousast.sandbox.local import Sandbox
from ousast.sandbox.toolchain import ESSENTIAL, locate, missing_packages, remedy

_FAULTY_DRIVER = b"""\
#include <cstddef>
extern "C" int LLVMFuzzerTestOneInput(const unsigned char *data, std::size_t size) {
    return size ? data[size] : 0;
}
"""
_BUILD_AND_FUZZ = '"$0" -g -fsanitize=address,fuzzer driver.cpp -o driver && touch built && ./driver -runs=1000'


def try_sandbox(sandbox: Sandbox) -> str:
    _expect("prlimit", *(["bwrap"] if sandbox.isolated else []))
    sandbox.check()
    if sandbox.isolated:
        return "bubblewrap isolates jobs."
    return "None, as asked: jobs run under limits, but can reach your files and the network."


def try_toolchain(sandbox: Sandbox | None) -> str:
    """Build a driver with a known bug, and see that the fuzzer finds it and the report names its line."""
    _expect(*(program for program in ESSENTIAL if program not in ("bwrap", "prlimit")))
    if sandbox is None:
        raise CannotRun("Its programs are there, but cannot be tried until the sandbox works.")
    compiler = locate("clang++")
    job = Job(
        ["sh", "-c", _BUILD_AND_FUZZ, compiler],
        files={"driver.cpp": _FAULTY_DRIVER},
        programs=[compiler, locate("llvm-symbolizer")],
    )
    with sandbox.run(job) as result:
        if result.read("built") is None:
            raise CannotRun(
                f"{compiler} cannot build with AddressSanitizer and libFuzzer:\n{result.complaint}\n"
                "Install its compiler-rt and a C++ library, or put a complete clang first on the PATH."
            )
    if "heap-buffer-overflow" not in result.output:
        raise CannotRun(
            f"AddressSanitizer did not report a planted bug:\n{result.complaint}\n"
            "Lift any limit on address space (ulimit -v). With a clang older than 18, also run:\n"
            "  sudo sysctl vm.mmap_rnd_bits=28"
        )
    if "driver.cpp:3" not in result.output:
        raise CannotRun("Reports name no source lines. Install the llvm-symbolizer that matches your clang.")
    return f"{compiler} built a fuzzer, which found a planted bug and named its line."


def _expect(*programs: str) -> None:
    if packages := missing_packages(*programs):
        raise CannotRun(f"Some system packages are missing. {remedy(packages)}")
