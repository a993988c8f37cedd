"""Self-contained HTML pages of a result, a comparison and an atlas's evaluation. Matplotlib draws their figures."""
