"""The files that calls return: keeping them, and letting the right people read them."""
