"""The PTX parser under its public name, `warploom.ptx.parser`."""

import sys

from warploom.isa.ptx import parser

sys.modules[f"{__name__}.parser"] = parser
