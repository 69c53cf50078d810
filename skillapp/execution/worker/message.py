"""Marks a worker's sentences for translation. They travel as English, and a page recognizes them by their template."""

Message = str.format
