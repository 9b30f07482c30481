"""Caches C and C++ builds under a hash of all that goes into them.

The `probe` command imports this module and must start quickly, so it stays small.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ousast.errors import CannotRun
from ousast.runners.build_folders import prune
from ousast.runners.native.build.manifest import Build, Manifest, NativeHarness, Variant
from ousast.sandbox.local import Sandbox, remove
from ousast.sandbox.toolchain import locate
from ousast.settings.target import TargetSettings
from ousast.source import tree
from ousast.source.facts import Function
from ousast.storage import digest, locked, write_atomically
from ousast.text import Say
from ousast.version import our_code
from ousast.workspace import Target

_SHARED_MODULES = ("crash", "harness", "measured", "rate", "runner", "sanitizer_reports", "secret_values")
MADE_BY = ("runners/native", *(f"runners/{name}.py" for name in _SHARED_MODULES))
"""The parts of ousast that affect a build or how its crashes are judged. Changing them makes cached builds stale."""


@contextmanager
def current_build(
    target: Target, settings: TargetSettings, sandbox: Sandbox, say: Say, changed: Collection[Function] = ()
) -> Iterator[Build]:
    """Yield a build of the target's current source, making it if needed. It cannot be deleted while the block runs.

    If `changed` names functions, the build gets extra drivers to reach them. A later caller that names no functions may
    reuse such a build.
    """
    builds, key = target.folder / "builds", _key(target, settings)
    if changed:
        folder = builds / f"{key}-{digest(*sorted(f'{one.file}:{one.name}' for one in changed))[:8]}"
    else:
        folder = next((path.parent for path in builds.glob(f"{key}-????????/manifest.json")), builds / key)
    manifest = folder / "manifest.json"
    with locked(folder.with_suffix(".in-use"), shared=True):
        if not manifest.exists():
            with locked(folder.with_name("building.lock")):
                if not manifest.exists():
                    from ousast.runners.native.build.builder import Builder  # A cached build skips this import.

                    remove(folder)
                    write_atomically(manifest, Builder(target, settings, sandbox, folder, say).build(changed).dumps())
                    prune(folder.parent)
        yield Build(folder, Manifest.loads(manifest.read_text()))


def binary(build: Build, harness: NativeHarness, variant: Variant, sandbox: Sandbox) -> Path:
    path = build.binary_path(harness, variant)
    if not path.exists():
        from ousast.runners.native.build.linker import Linker

        sharing = [other for other in build.manifest.harnesses if other.binary == harness.binary] or [harness]
        with locked(build.folder / f"{variant}.lock"):
            if not path.exists() and (complaint := Linker(build, variant, sandbox).link(sharing)):
                raise CannotRun(f"The {variant} build of {harness.name} failed:\n{complaint}")
    return path


def _key(target: Target, settings: TargetSettings) -> str:
    compiler = os.stat(locate("clang"))
    return digest(
        tree.content_key(target.source, target.folder / "builds" / "hashes.json"),
        repr((settings.build, settings.run, settings.flags, settings.exclude, settings.sanitizers)),
        f"{compiler.st_size}:{compiler.st_mtime}",
        *our_code(*MADE_BY),
    )[:16]
