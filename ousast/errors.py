"""Failures that a user can act on. Each is printed as one message, without a traceback."""

import sys


class OusastError(Exception):
    """The base class of the errors that a user can act on. The message says what failed and what to do next."""

    exit_status = 3


class UsageError(OusastError):
    """A command was called wrongly, or a setting is wrong."""

    exit_status = 2


class CannotRun(OusastError):
    """The work could not be done, as when there is no build or no sandbox, or a provider refuses the account."""


class BuildFailed(CannotRun):
    """The compiler and build tools are installed, but the audited tree does not compile with its build commands."""


class Cancelled(OusastError):
    """The run was told to stop while this work was under way."""

    exit_status = 130


def missing_extra(need: str, packages: str) -> UsageError:
    """Return the error for a missing optional package, with the command that installs it.

    The command names the running Python. The user's own `pip` would miss the virtual environment that ousast's scripts
    in `bin/` use.
    """
    return UsageError(f"{need}. Run: {sys.executable} -m pip install {packages}")
