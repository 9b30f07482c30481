"""Coverage by folder and file, as the page shows it."""

import os
from collections import defaultdict
from typing import NamedTuple

from ousast.coverage.figures import Counts, Coverage, FileCoverage, total


class Folder(NamedTuple):
    name: str
    counts: Counts
    files: list[FileCoverage]


def folders(coverage: Coverage) -> list[Folder]:
    """Return the folders and their own files, in each case with the most lines that never ran first."""
    by_folder = defaultdict(list)
    for file in sorted(coverage.files, key=lambda file: -_missed(file.counts)):
        by_folder[f"{os.path.dirname(file.file) or '.'}/"].append(file)
    rows = (Folder(name, total(file.counts for file in files), files) for name, files in by_folder.items())
    return sorted(rows, key=lambda folder: -_missed(folder.counts))


def _missed(counts: Counts) -> int:
    return counts.lines - counts.lines_reached
