"""Placing each slice as a whole, from its mean images."""
