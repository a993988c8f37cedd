"""The sentences and tables of one result's report."""
