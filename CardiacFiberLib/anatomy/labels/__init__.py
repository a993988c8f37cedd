"""Label images: reading them, making them, and telling which label is which tissue."""
