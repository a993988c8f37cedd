"""The `cardiacfiber` command. Each command imports its workflow only when it runs, so that help is instant."""

from .program import main

__all__ = ["main"]
