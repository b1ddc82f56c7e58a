"""The PTXPlus printer under its public name, `warploom.program.printer`."""

import sys

from warploom.isa.program import printer

sys.modules[f"{__name__}.printer"] = printer
