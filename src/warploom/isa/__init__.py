"""The instruction sets: PTX, machine code, and what each instruction means. Only this package reads opcodes."""
