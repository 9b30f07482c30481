"""Decides whether a crash is the driver's fault rather than the target's."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ousast.runners.crash import Frame
from ousast.runners.native.build.manifest import Build, NativeHarness
from ousast.runners.runner import Origin
from ousast.source.tree import is_test


class FaultStacks(NamedTuple):
    """Each stack is innermost first, and is empty if the report does not have it."""

    kind: str
    stack: Sequence[Frame]
    freed_at: Sequence[Frame]
    allocated_at: Sequence[Frame]


def is_drivers_fault(fault: FaultStacks, harness: NativeHarness, build: Build) -> bool:
    used = _in_target(fault.stack)
    if not used:
        return True
    if harness.origin is Origin.TREE:
        is_scaffolding = is_test(harness.unit.file) and bool(build.manifest.library)
        return is_scaffolding and all(frame.path == harness.unit.file for frame in fault.stack if frame.in_target)
    if harness.origin is Origin.MODEL and _is_careless(fault, harness):
        return True
    return _is_about_its_memory(fault, harness) or _used_what_it_released(fault, harness)


def _in_target(stack: Sequence[Frame]) -> list[str]:
    return [frame.function for frame in stack if frame.in_target]


def _is_about_its_memory(fault: FaultStacks, harness: NativeHarness) -> bool:
    """Return whether the driver guessed the size of an output, or kept memory that the library had taken over."""
    allocators = {frame.function for frame in fault.allocated_at}
    took_a_buffer = "ousast_block" in allocators and bool(_in_target(fault.freed_at))
    took_a_local = fault.kind == "bad-free" and not allocators and _in_target(fault.stack)[-1] in harness.destructors
    return "ousast_guessed_output" in allocators or took_a_buffer or took_a_local


def _used_what_it_released(fault: FaultStacks, harness: NativeHarness) -> bool:
    used, releasing = _in_target(fault.stack), _in_target(fault.freed_at)
    if not releasing or releasing[-1] == used[-1]:
        return False
    # A function that it took for harmless ran the destructor, so the destructor's first touch faults.
    was_destroyed_for_it = len(used) == 1 and used[0] in harness.destructors and used[0] in releasing
    return releasing[-1] in harness.destructors or was_destroyed_for_it


def _is_careless(fault: FaultStacks, harness: NativeHarness) -> bool:
    """Return whether the driver faulted in its own code, or released an object twice.

    A generated driver does neither.
    """
    stacks = (fault.stack, fault.freed_at)
    used, freed = ([frame for frame in stack if frame.in_target or frame.in_driver] for stack in stacks)
    if used[0].in_driver or (freed and all(frame.in_driver for frame in freed)):
        return True
    releasing = next((callee.function for callee, caller in pairwise(freed) if caller.in_driver), "")
    same_call = [frame for frame in used if frame.in_driver] == [frame for frame in freed if frame.in_driver]
    return (releasing in harness.destructors or "::~" in releasing) and not same_call
