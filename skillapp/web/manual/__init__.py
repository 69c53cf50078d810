"""The manual, which the console serves itself so that it works offline."""
