"""TEMPORARY: its importer moves to `obstacles`, and this file is then deleted."""

from ousast.coverage.obstacles import ChangedCode as ChangedCode  # TEMPORARY
