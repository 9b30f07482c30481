"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

WorkspaceOption = Annotated[
    Path | None, "Where logs/ and output/ live. Default: OUSAST_WORKSPACE, or the working directory."
]
TargetOption = Annotated[
    str | None, "A source folder, a git URL, or the name of a known target. May be left out if there is only one."
]
SettingsOption = Annotated[Path | None, "A target.toml that is kept in the repository. It is read only when named."]
AgentOption = Annotated[str, "Whose lease on a card this is."]
StrategyOption = Annotated[str | None, "Only cards of this strategy, such as frontier, boundary or past-fixes."]
DEFAULT_AGENT = "user"
JsonOption = Annotated[bool, "Print JSON, and nothing else, on stdout."]
ConfigOption = Annotated[Path | None, "The file of models and tiers. Default: ~/.config/ousast/config.toml."]
UsdOption = Annotated[float | None, "A ceiling in dollars. With no ceiling, a priced model gets $5."]
TokensOption = Annotated[int | None, "A ceiling in tokens, cached ones too. An unpriced model gets 800,000."]
CallsOption = Annotated[int | None, "A ceiling in calls to a model."]
SandboxOption = Annotated[
    Literal["bubblewrap", "none"],
    "What isolates untrusted code. Choose none only inside a throwaway machine.",
]
