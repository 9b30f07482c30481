"""Stores the source of drivers that an agent or the user added, and checks each driver once for each build.

The `probe` command imports this module and must start quickly. So the checking code is imported only when needed.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ousast.errors import UsageError
from ousast.runners.crash import DRIVERS
from ousast.runners.native.build.manifest import Build, Manifest, NativeHarness
from ousast.storage import digest, locked, write_atomically
from ousast.workspace import Target

if TYPE_CHECKING:
    from ousast.runners.native.added.interface import Interface


def name_of(source: bytes) -> str:
    """Return a driver's name, which holds a hash of its source. An edited driver is therefore judged afresh."""
    return f"driver-{digest(source)[:8]}"


class DriverStore(NamedTuple):
    target: Target
    build: Build

    @property
    def lock(self) -> Path:
        return self.build.folder / "vetting.lock"

    def keep(self, harness: NativeHarness, source: bytes) -> None:
        self._record(harness.name, (harness,), ())
        write_atomically(self.target.folder / harness.unit.file, source)

    def restore(self, interface: Callable[[], "Interface"]) -> Iterator[Manifest]:
        """Return a manifest for each stored driver, with its harness, or with a note on why it was dropped."""
        files = sorted(path for path in (self.target.folder / DRIVERS).iterdir() if path.suffix in (".c", ".cpp"))
        sources = {name_of(source): source for source in map(Path.read_bytes, files)}
        if not all(self._record_path(name).exists() for name in sources):
            with locked(self.lock):
                self._vet_unrecorded(sources, interface())
        return (Manifest.loads(self._record_path(name).read_text()) for name in sources)

    def _vet_unrecorded(self, sources: dict[str, bytes], interface: "Interface") -> None:
        from ousast.runners.native.added.vetting import vet  # Only the first command on a new build needs it.

        for name, source in sources.items():
            try:
                if not self._record_path(name).exists():
                    self._record(name, (vet(name, source, self.build, interface),), ())
            except UsageError as why:
                self._record(name, (), (f"The harness {name} was dropped: {' '.join(str(why).split())}",))

    def _record(self, name: str, harnesses: tuple[NativeHarness, ...], notes: tuple[str, ...]) -> None:
        addition = self.build.manifest._replace(library=(), harnesses=harnesses, notes=notes)
        write_atomically(self._record_path(name), addition.dumps())

    def _record_path(self, name: str) -> Path:
        return self.build.folder / "added" / f"{name}.json"
