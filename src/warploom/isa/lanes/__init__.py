"""Warp-wide values. Operating on them emits LLVM IR, so a definition reads as arithmetic and runs as vector code."""
