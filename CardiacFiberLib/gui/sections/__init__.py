"""The panel sections that choose inputs, start a fit and show its results."""
