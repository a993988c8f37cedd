"""Text files and tables that go with a scan."""
