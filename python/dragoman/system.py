"""What the core makes of this machine."""

from typing import TypedDict

from dragoman import _native


class SystemInfo(TypedDict):
    instruction_set: str
    """The one in use: the best available, unless DRAGOMAN_ISA names another."""
    instruction_sets: list[str]
    """All that this processor can run."""
    threads: int
    """The default, which respects the affinity mask and container quotas."""


def system_info() -> SystemInfo:
    """The instruction set and the thread count in use."""
    return {
        "instruction_set": _native.instruction_set(),
        "instruction_sets": _native.instruction_sets(),
        "threads": _native.default_threads(),
    }
