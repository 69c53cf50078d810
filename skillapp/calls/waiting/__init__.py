"""Calls that wait, for a person or for long work. Each is a stored call, which runs once whatever restarts."""
