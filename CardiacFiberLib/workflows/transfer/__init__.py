"""Putting a fiber field on a simulator's mesh."""
