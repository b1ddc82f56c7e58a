"""PTXPlus, the one instruction form: PTX is parsed into it, and SASS is lifted into it."""
