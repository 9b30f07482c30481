"""`ousast fix`: check a patch for a finding, or have a model write one."""

from pathlib import Path
from typing import Annotated

from ousast.cli.options import ConfigOption, JsonOption, SandboxOption, TargetOption, WorkspaceOption
from ousast.errors import UsageError


def fix(
    id: Annotated[str, "A finding's id, or the start of it."],
    *,
    check: Annotated[Path | None, "Run the gates on this patch. No model is called."] = None,
    branches: Annotated[int, "How many fixes the model tries."] = 2,
    model: Annotated[str | None, "A model from the config, or a well-known id."] = None,
    config: ConfigOption = None,
    max_usd: Annotated[float | None, "A ceiling in dollars. With no ceiling, a priced model gets $5."] = None,
    max_tokens: Annotated[int | None, "A ceiling in tokens, cached ones too. An unpriced model gets 800,000."] = None,
    target: TargetOption = None,
    sandbox: SandboxOption = "bubblewrap",
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """Check a patch for a finding, or have a model write one. The tree itself is never changed."""
    raise UsageError("Give --check PATCH, or name a model with --model.")
