"""The inbox of the versions that wait."""
