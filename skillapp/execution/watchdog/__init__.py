"""Holds workers to their limits. `client` runs in the server, and the rest in a small process of its own."""
