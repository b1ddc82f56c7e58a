"""Finds launches that can never finish, and says who waits for what."""
