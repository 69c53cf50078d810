"""The lint rules, by what they look at. docs/reference/checks.md lists them."""
