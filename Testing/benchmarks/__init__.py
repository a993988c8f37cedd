"""The measurements behind docs/validation.md. Run `python -m Testing.benchmarks --help` in the checkout."""
