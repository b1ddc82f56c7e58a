"""Compiles definitions into handlers: one for each form, or one for a whole run of hot instructions."""
