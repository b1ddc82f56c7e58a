"""cuBLAS and cuBLASLt. Every routine is a few general kernels over views of its matrices."""
