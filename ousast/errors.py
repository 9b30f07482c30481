"""Failures that a user can act on. Each is printed as one message, without a traceback."""

import sys


class OusastError(Exception):
    """The message says what failed and what to do next."""

    exit_status = 3


class UsageError(OusastError):
    """A wrong call or a wrong setting."""

    exit_status = 2


class CannotRun(OusastError):
    """The job could not be done: no build, no sandbox, or an account that a provider refuses."""


class BuildFailed(CannotRun):
    """The tools are there, but the tree does not compile with its present recipe."""


class Cancelled(OusastError):
    """The run was told to stop while this work was under way."""

    exit_status = 130


def missing_extra(need: str, packages: str) -> UsageError:
    """It names the interpreter, since the user's own pip does not reach the environment of `bin/`."""
    return UsageError(f"{need}. Run: {sys.executable} -m pip install {packages}")
