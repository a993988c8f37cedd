"""The nodes and views of a result."""
