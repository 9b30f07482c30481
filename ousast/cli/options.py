"""The options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

DEFAULT_AGENT = "user"

TargetOption = Annotated[
    str | None, "A source folder, a git URL, or a known target's name. Default: the workspace's only target."
]
SettingsOption = Annotated[Path | None, "A target.toml that you keep in the repository. It is read only when named."]
WorkspaceOption = Annotated[
    Path | None, "The folder that holds logs/ and output/. Default: OUSAST_WORKSPACE, or the working directory."
]
SandboxOption = Annotated[
    Literal["bubblewrap", "none"], "How to isolate untrusted code. Choose none only inside a throwaway machine."
]
JsonOption = Annotated[bool, "Print JSON, and nothing else, on stdout."]
AgentOption = Annotated[str, "The name under which you hold a work card."]
StrategyOption = Annotated[str | None, "Take only cards of this strategy, such as frontier, boundary or past-fixes."]
ModelOption = Annotated[str | None, "A model from the config, or a well-known id. No model is called unless named."]
ConfigOption = Annotated[Path | None, "The file of models and tiers. Default: ~/.config/ousast/config.toml."]
UsdOption = Annotated[float | None, "Spend at most this many dollars. With no ceiling, a priced model gets $5."]
TokensOption = Annotated[
    int | None, "Use at most this many tokens, cached ones included. With no ceiling, an unpriced model gets 800,000."
]
CallsOption = Annotated[int | None, "Call models at most this many times."]
