"""A study: cases paired by subject, groups compared, and the page that shows them."""
