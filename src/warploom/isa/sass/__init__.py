"""Machine code (SASS), lifted into PTXPlus one instruction for one."""
