"""Configuration as code: one file that is exported, planned and applied."""
