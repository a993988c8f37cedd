"""What every section of a panel is built from."""
