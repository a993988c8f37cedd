"""A module for each section of the page, with its place as `ORDER` and a `section(run)` that returns Markdown."""
