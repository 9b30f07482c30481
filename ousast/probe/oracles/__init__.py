"""Sink oracles: launchers that run a testcase and watch whether its marker changes the meaning of a dangerous call."""

from ousast.probe.oracles.launchers import WITNESS, Language, Launcher, launch, scout
from ousast.probe.oracles.reports import Hit, Report, read_report

__all__ = ["WITNESS", "Hit", "Language", "Launcher", "Report", "launch", "read_report", "scout"]
