"""Loads the build of the C++ core that suits this CPU."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from . import _cpu

#: The variants that are both installed and runnable here, fastest first.
available = tuple(name for name in _cpu.instruction_sets() if find_spec(f"{__name__}._{name}"))
if not available:
    raise ImportError("malocate was built for instruction sets that this CPU lacks; reinstall it")

instruction_set = os.environ.get("MALOCATE_INSTRUCTION_SET") or available[0]
if instruction_set not in available:
    raise ImportError(
        f"MALOCATE_INSTRUCTION_SET is {instruction_set!r}, "
        f"but this machine runs only {', '.join(available)}"
    )

if TYPE_CHECKING:
    from . import _core as core
else:
    core = import_module(f"{__name__}._{instruction_set}")

__all__ = ["available", "core", "instruction_set"]
