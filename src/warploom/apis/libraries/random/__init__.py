"""cuRAND's host API."""
