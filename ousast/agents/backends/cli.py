"""The base for describing an agent CLI: how it is started, and what it may take from the user's own settings."""

import json
import os
import re
import sys
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlsplit

from ousast.agents.backends.stream import Stream
from ousast.errors import UsageError
from ousast.models.model import Model
from ousast.models.transport import LOOPBACK
from ousast.settings.table import toml_lines
from ousast.storage import write_atomically

RETRIES = 2

_NO_KEY = "none"
_EVERYONES = (
    *("HOME", "USER", "LOGNAME", "LANG", "LC_*", "TZ", "XDG_*_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
)
PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy")


class Setup(NamedTuple):
    """A setup holds the prompts and the private folder for one start of an agent CLI, and writes files there."""

    folder: Path
    system: str
    prompt: str
    output_limit: int

    @property
    def work(self) -> Path:
        return self.folder / "work"

    @property
    def socket(self) -> Path:
        return self.folder / "mcp"

    @property
    def relay(self) -> list[str]:
        return [sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py")), str(self.socket)]

    @property
    def server(self) -> dict[str, object]:
        """Return the command that connects the CLI to ousast's tools, as the MCP server entry that most CLIs expect."""
        command, *arguments = self.relay
        return {"command": command, "args": arguments}

    def write(self, name: str, content: str | Mapping[str, object]) -> str:
        """Write a text, or write settings as TOML or JSON by the suffix of `name`, and return the file's path."""
        if not isinstance(content, str):
            content = "\n".join([*toml_lines(content), ""]) if name.endswith(".toml") else json.dumps(content)
        write_atomically(self.folder / name, content)
        return str(self.folder / name)

    def link(self, name: str, login: Path) -> None:
        """Link the user's login file into the private folder.

        With a copy, a refreshed token would not reach the user.
        """
        if login.exists():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).symlink_to(login.absolute())


class CliCommand(NamedTuple):
    arguments: list[str]
    variables: Mapping[str, str]


class Cli(ABC):
    """A Cli describes one agent CLI, set up for one model."""

    program: ClassVar[str]
    stream: ClassVar[type[Stream]]
    account_variables: ClassVar[tuple[str, ...]]
    """Glob patterns for the environment variables that tell the CLI where to send requests, and for which account."""
    key_variables: ClassVar[tuple[str, ...]] = ()
    """The environment variables with API keys that the CLI would use in place of the user's login.

    By default they are not passed on, because having a key in the environment is not consent to use it.
    """
    keeps_own_tools: ClassVar[bool] = False
    overhead: ClassVar[int] = 3_000
    """The most tokens that the CLI adds to our first request."""
    stops_cleanly: ClassVar[bool] = True
    """Whether the CLI can be sent SIGTERM during a tool call without sending another request."""
    reports_late: ClassVar[bool] = False
    """Whether the CLI reports a request's token counts only after the tool calls in the reply are answered."""

    def __init__(self, model: Model, path: str) -> None:
        """`path` is the PATH on which the CLI is found, and with which it runs."""
        self.model = model
        self.path = path

    @property
    def uses_own_login(self) -> bool:
        """Return whether the CLI uses the user's own login to it.

        It does not if ousast's config gives the model a key or an address. So the login is never sent to such an
        address.
        """
        return not (self.model.base_url or self.model.key_env)

    @property
    def key(self) -> str:
        return self.model.read_key() or _NO_KEY

    def inherited(self) -> dict[str, str]:
        """Return the variables of our environment that the CLI may have."""
        patterns = [*_EVERYONES, *(() if self.model.host in LOOPBACK else PROXIES)]
        account = self._account_from_environment() if self.uses_own_login else {}
        return matching(os.environ, patterns) | account | {"PATH": self.path}

    @abstractmethod
    def command(self, setup: Setup) -> CliCommand:
        """Write the CLI's settings, and return its command. The prompt goes to its standard input."""

    def bar_requests(self, setup: Setup) -> None:  # noqa: B027
        """Prevent the CLI from sending any further request to the model.

        A CLI with `reports_late` needs this. Its last tool call must be answered to get the token counts, and the
        answer would otherwise start another paid request.
        """

    def _account_from_environment(self) -> dict[str, str]:
        found = matching(os.environ, self.account_variables)
        return {name: value for name, value in found.items() if name not in self.key_variables}

    def _refuse_login_at(self, address_variable: str, own_variables: Mapping[str, str]) -> None:
        """Raise UsageError if the environment sets an API key, and the CLI is pointed at a custom remote server.

        ousast does not pass that key on, so the CLI would send the user's login to that server instead.
        """
        address = own_variables.get(address_variable) or os.environ.get(address_variable)
        key = next((name for name in self.key_variables if os.environ.get(name)), None)
        if address and key and urlsplit(address).hostname not in LOOPBACK:
            raise UsageError(
                f"{address_variable} and {key} are set, but a key in the environment is used only if you ask for it. "
                f'To use them, name a model whose entry under [models] has that `base_url` and `key_env = "{key}"`. '
                f"To use your login, unset {key}."
            )

    def _model_flag(self) -> list[str]:
        return [f"--model={self.model.id}"] if self.model.id else []

    def _endpoint(self, key_variable: str, url_variable: str, version: str) -> dict[str, str]:
        if self.uses_own_login:
            return {}
        return {key_variable: self.key} | ({url_variable: self._address(version)} if self.model.base_url else {})

    def _address(self, version: str) -> str:
        """Return the model's base URL as this CLI wants it.

        `version` is a suffix like `/v1`, or empty if the CLI adds it.
        """
        url = self.model.base_url
        if version and self.model.api.startswith("openai") and urlsplit(url).path:
            return url
        return re.sub(r"/v1(beta)?$", "", url) + version


def home(variable: str, default: str) -> Path:
    """Return the folder in which the user's own installation of a CLI keeps its state."""
    chosen = os.environ.get(variable, "")
    return Path(chosen) if os.path.isabs(chosen) else Path.home() / default


def matching(variables: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    return {name: variables[name] for pattern in patterns for name in variables if fnmatchcase(name, pattern)}


def own_settings(file: Path) -> dict[str, Any]:
    """Read the user's own settings file of an agent CLI.

    A file that exists but cannot be read is an error, because it may say which server the source is sent to.
    """
    parse = tomllib.loads if file.suffix == ".toml" else _json_with_comments
    try:
        settings = parse(text) if (text := file.read_text(encoding="utf-8-sig")).strip() else {}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise UsageError(f"{file} may say where your source is to go, but it cannot be read: {error}.") from error
    if not isinstance(settings, dict):
        raise UsageError(f"{file} may say where your source is to go, but it holds no settings.")
    return settings


def _json_with_comments(text: str) -> object:
    string = r'("(?:\\.|[^"\\])*")'
    without_comments = re.sub(rf"(?s){string}|//[^\n]*|/\*.*?\*/", r"\1", text)
    return json.loads(re.sub(rf"{string}|,(?=\s*[]}}])", r"\1", without_comments))


def table(settings: Mapping[str, Any], name: object) -> dict[str, Any]:
    """Return a table of the settings, or an empty table if it is missing or has another type."""
    part = settings.get(name) if isinstance(name, str) else None
    return part if isinstance(part, dict) else {}
