"""Where results are kept, and which target a command means.

Start at `lookup`, which finds the workspace and the target. `layout` names their folders, and `registration` adds a new
target, with the help of `clone` for a git URL and of `landmarks` for a tree that has moved.
"""

from ousast.workspace.layout import NamedSettings, Target, Workspace, refuse_links, repository_of, user_folder
from ousast.workspace.lookup import find_target, find_workspace, workspace_apart

__all__ = [
    "NamedSettings",
    "Target",
    "Workspace",
    "find_target",
    "find_workspace",
    "refuse_links",
    "repository_of",
    "user_folder",
    "workspace_apart",
]
