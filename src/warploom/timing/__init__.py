"""The cycle-level model. Each hardware unit is a module of records and native functions.

docs/changing-the-timing-model.md has a map of it.
"""
