"""`ousast findings`, `accept` and `dismiss`."""

import os
from pathlib import Path
from typing import Annotated

from ousast.board import open_board
from ousast.cli.options import JsonOption, SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_json, print_lines, show, warn
from ousast.cli.targets import target_to_show, warn_of_unheeded_dismissals
from ousast.errors import UsageError
from ousast.findings.committed import committed_decisions, dismissal_of
from ousast.findings.decisions import Decision, Decisions
from ousast.findings.results import Item, Results
from ousast.report.findings import findings_text
from ousast.settings.dismissals import LONGEST_WHY, Dismissal
from ousast.settings.target import load_settings
from ousast.storage import Database
from ousast.workspace import NamedSettings, Target

Id = Annotated[str, "Of a finding or a lead, as `findings` lists it. Its start will do."]


def findings(
    id: Annotated[str | None, "Show this one in full. The start of its id will do."] = None,
    *,
    target: TargetOption = None,
    settings: SettingsOption = None,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """List the findings, the leads that await review, the rejected crashes, and what is fixed or dismissed."""
    chosen = target_to_show(target, workspace, settings)
    board = open_board(chosen)
    Decisions(chosen, board).check()
    warn_of_unheeded_dismissals(chosen)
    results = Results(chosen, board)
    if id is not None:
        from ousast.report.detail import detail  # The list has no time for its imports.

        item = results.find(id)
        show(lambda: results.describe(item), lambda: detail(item, results), json=json)
    elif json:
        print_json(results.as_json())
    else:
        print_lines([*findings_text(results, in_full=True), f"\nEach crash has a folder under {chosen.folder}."])
    return 0


def accept(
    id: Id,
    *,
    why: Annotated[str, "What makes it a bug."] = "",
    target: TargetOption = None,
    settings: SettingsOption = None,
    workspace: WorkspaceOption = None,
) -> int:
    """Say that a finding or a lead is a bug. It stays a finding, with no further review, until its code changes."""
    words, chosen = _tidied(why), target_to_show(target, workspace, settings)
    board = open_board(chosen)
    item = Results(chosen, board).find(id)
    _decide(item, True, words, chosen, board)
    if (committed := committed_decisions(chosen, board).get(item.id)) and not committed.lapsed:
        warn(f"{chosen.settings_file} dismisses it, and that counts first. Remove the entry there.")
    return 0


def dismiss(
    id: Id,
    *,
    why: Annotated[str, "What makes it harmless."],
    target: TargetOption = None,
    settings: Annotated[Path | None, "Add the dismissal to this file, to commit, and not to the workspace."] = None,
    workspace: WorkspaceOption = None,
) -> int:
    """Say that a finding or a lead is no bug. It is set aside until its code changes."""
    if not (words := _tidied(why)):
        raise UsageError("Say in --why what makes it harmless.")
    chosen = target_to_show(target, workspace, settings if settings and os.path.lexists(settings) else None)
    board = open_board(chosen)
    item = Results(chosen, board).find(id)
    dismissal = dismissal_of(item, words, chosen)
    if settings:
        _append(dismissal, settings, chosen)
        print_lines([f"Dismissed {item.id}, {item.title}, until that code changes. Commit {settings}."])
    else:
        _decide(item, False, words, chosen, board)
        print_lines(["To share that, put this entry in the file of --settings:\n", dismissal.as_toml.rstrip()])
    return 0


def _tidied(why: str) -> str:
    if len(why) > LONGEST_WHY:
        raise UsageError(f"--why may have at most {LONGEST_WHY} characters.")
    return " ".join(why.encode(errors="replace").decode().split())


def _decide(item: Item, accepted: bool, why: str, target: Target, board: Database) -> None:
    decision = Decision(item.id, accepted, why, item.kind, item.cwe, item.file or "", item.function)
    Decisions(target, board).make(decision, item.line or 1)
    print_lines([f"{'Accepted' if accepted else 'Dismissed'} {item.id}, {item.title}, until that code changes."])


def _append(dismissal: Dismissal, file: Path, target: Target) -> None:
    if file.exists() and not file.is_file():
        raise UsageError(f"{file} is not a regular file, so nothing can be added to it.")
    before = target.settings.text if target.settings and file.exists() else ""
    addition = f"\n{dismissal.as_toml}" if before else dismissal.as_toml
    load_settings(target._replace(settings=NamedSettings(file, before + addition)))  # The file must stay valid.
    try:
        with file.open("a", encoding="utf-8") as stream:
            stream.write(addition)
    except OSError as error:
        raise UsageError(f"{file} cannot be written: {error.strerror}.") from error
