"""`ousast findings`, `accept` and `dismiss`."""

import os
from pathlib import Path
from typing import Annotated

from ousast.board import open_board
from ousast.cli.options import JsonOption, SettingsOption, TargetOption, WorkspaceOption
from ousast.cli.output import print_json, print_lines, show, warn
from ousast.cli.targets import target_to_show, warn_of_unheeded_dismissals
from ousast.errors import UsageError
from ousast.findings.decisions import Decision, Decisions, committed_decisions, dismissal_of
from ousast.findings.finding import Finding
from ousast.findings.results import Results
from ousast.report.findings import findings_text
from ousast.settings.dismissals import LONGEST_WHY, Dismissal
from ousast.settings.target import load_settings
from ousast.storage import Database
from ousast.workspace import NamedSettings, Target

Id = Annotated[str, "A finding's or a lead's id, or the start of it."]


def findings(
    id: Annotated[str | None, "Show only this finding or lead, in full. The start of its id is enough."] = None,
    *,
    target: TargetOption = None,
    settings: SettingsOption = None,
    workspace: WorkspaceOption = None,
    json: JsonOption = False,
) -> int:
    """List the findings, open leads and rejected crashes.

    What was fixed or dismissed is listed too.
    """
    chosen = target_to_show(target, workspace, settings)
    board = open_board(chosen)
    Decisions(chosen, board).check()
    warn_of_unheeded_dismissals(chosen)
    results = Results(chosen, board)
    if id is not None:
        from ousast.report.detail import detail  # Importing it would slow down the plain list.

        finding = results.with_id(id)
        show(lambda: results.fields_of(finding), lambda: detail(finding, results), json=json)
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
    """Say that a finding or a lead is a bug.

    It stays a finding, with no further review, until its code changes.
    """
    words, chosen = _tidied(why), target_to_show(target, workspace, settings)
    board = open_board(chosen)
    finding = Results(chosen, board).with_id(id)
    _decide(finding, True, words, chosen, board)
    if (committed := committed_decisions(chosen, board).get(finding.id)) and not committed.lapsed:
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
    """Say that a finding or a lead is no bug.

    It is set aside until its code changes.
    """
    if not (words := _tidied(why)):
        raise UsageError("Say in --why what makes it harmless.")
    chosen = target_to_show(target, workspace, settings if settings and os.path.lexists(settings) else None)
    board = open_board(chosen)
    finding = Results(chosen, board).with_id(id)
    dismissal = dismissal_of(finding, words, chosen)
    if settings:
        _append(dismissal, settings, chosen)
        print_lines([f"Dismissed {finding.id}, {finding.title}, until that code changes. Commit {settings}."])
    else:
        _decide(finding, False, words, chosen, board)
        print_lines(["To share that, put this entry in the file of --settings:\n", dismissal.as_toml.rstrip()])
    return 0


def _tidied(why: str) -> str:
    if len(why) > LONGEST_WHY:
        raise UsageError(f"--why may have at most {LONGEST_WHY} characters.")
    return " ".join(why.encode(errors="replace").decode().split())


def _decide(finding: Finding, accepted: bool, why: str, target: Target, board: Database) -> None:
    Decisions(target, board).make(Decision.about(finding, accepted, why), finding.line or 1)
    print_lines([f"{'Accepted' if accepted else 'Dismissed'} {finding.id}, {finding.title}, until that code changes."])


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
