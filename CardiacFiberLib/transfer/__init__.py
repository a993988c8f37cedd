"""A fiber field on a simulator's own mesh, and in its formats."""
