"""The files that calls return: previews and downloads."""
