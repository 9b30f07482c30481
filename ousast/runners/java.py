"""How Java builds a tree, runs a testcase and reports a failure."""

import re
from pathlib import Path

from ousast.runners import registry
from ousast.runners.crash import Frame
from ousast.runners.testcases.language import PROGRAM, Language, Scripts, Toolchain
from ousast.runners.testcases.tracebacks import FailureRules, Traceback
from ousast.weaknesses import Fault, RejectReason

_SCRIPTS = Scripts(
    testcase="Testcase.java",
    setup=f'export CLASSPATH="{PROGRAM}:built:tree/src/main/resources${{DEPENDENCIES:+:$DEPENDENCIES/*}}"',
    build="""\
find tree -name '*.java' ! -name module-info.java \\( -path '*/src/main/*' -o ! -path '*/test*/*' \\) |
    sed 's/.*/"&"/' >sources
javac -g -nowarn -proc:none -encoding UTF-8 -d built @sources""",
    compile=f"javac -J-XX:TieredStopAtLevel=1 -g -nowarn -proc:none -encoding UTF-8 -d {PROGRAM} Testcase.java",
    run="java -Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-OmitStackTraceInFastThrow Testcase",
    compiled_ahead=(".java",),
)

_RULES = FailureRules(
    faults={
        r"^(Array|String)?IndexOutOfBoundsException|^Buffer(Under|Over)flowException": Fault.INDEX,
        r"^NullPointerException": Fault.NULL,
        r"^ArithmeticException: / by zero": Fault.DIVISION,
        r"^NegativeArraySizeException": Fault.SIZE,
        r"^ClassCastException": Fault.CAST,
    },
    limits={r"^StackOverflowError": RejectReason.RECURSION, r"^OutOfMemoryError|out of memory": RejectReason.MEMORY},
    deliberate=r"\bthrow\b|\bnew \w*(Error|Exception)\b|\bassert\b|\b(requireNonNull|check[A-Z]\w*)\(",
    documented=r"@(throws|exception) +(\w+\.)*({name}|IndexOutOfBoundsException|RuntimeException)",
    null=r"[(,=]\s*null\b",
    rigging=r"\b([gs]etStackTrace|(try)?[sS]etAccessible|defineClass|privateLookupIn)\b",
    partial_paths=r"\.java$",
    missing_at_run=r"^(Exception in thread .*)?NoClassDefFoundError",
    missing_at_build=r"package \S+ does not exist",
)


class Java(Language):
    name = "java"
    rules = _RULES
    programs = ("javac", "java")
    testcase_description = "a Java class Testcase, in no package, with a main method"
    takes_text = r"\b(byte|char) ?\[\]|\b(String|CharSequence|ByteBuffer|InputStream|Reader)\b"

    @property
    def is_buildable(self) -> bool:
        """Whether the tree has a Java project file, or Java is its main language.

        javac needs no project file, but a few stray Java files in a tree of another language are not worth a build.
        """
        is_declared = self.name in registry.declared_in(self.target.source)
        return is_declared or registry.main_runner(self.target, self.settings) == self.name

    def own_scripts(self) -> Scripts:
        return _SCRIPTS

    def find_toolchain(self) -> Toolchain:
        programs = super().find_toolchain().programs
        return Toolchain(programs, (str(Path(programs[0]).parents[1]), *map(str, Path("/etc").glob("java*"))))

    @staticmethod
    def read_traceback(text: str) -> Traceback | None:
        blocks = re.findall(r'(?m)^Exception in thread ".*?" (.*)\n(?:(?!\tat ).*\n){0,20}((?:\tat .*\n)+)', text)
        if not blocks:
            return None
        message, body = blocks[0]
        stack = []
        for module, name, file, line in re.findall(r"\tat (\S+/)?([^\s(/]+)\(([^:()\n]+):(\d{1,9})\)", body):
            *package, owner, method = f".{name}".split(".")
            path = "/".join(filter(None, [module and "<jdk>", *package, file]))
            stack.append(Frame(f"{owner.rpartition('$')[2]}.{method}", path, int(line), 0))
        return Traceback(_RULES, re.sub(r"^(\w+\.)+", "", message), stack)
