"""The nodes and views of the atlas module."""
