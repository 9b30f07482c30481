"""Finds the workspace, which is the folder where results are kept, and the target that a command is to work on.

Start at `lookup`, which finds both. `layout` names their folders, and `registration` adds a new target. It uses `clone`
for a git URL, and `landmarks` to recognise a tree that has moved.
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
