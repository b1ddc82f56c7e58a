"""Allocating, describing, copying and filling linear memory."""
