"""The figures of one result's report."""
