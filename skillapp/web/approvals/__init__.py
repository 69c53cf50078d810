"""The inbox of the calls that wait for approval."""
