"""The L1, the interconnect, the L2 and DRAM. They hold tags and times; the data stays in device memory."""
