"""Sink oracles: launchers that run a testcase and watch whether its marker changes the meaning of a dangerous call."""

from ousast.runners.oracles.launchers import WITNESS, Language, Launcher, launch, scout
from ousast.runners.oracles.reports import OracleReport, SinkHit, read_report

__all__ = ["WITNESS", "Language", "Launcher", "OracleReport", "SinkHit", "launch", "read_report", "scout"]
