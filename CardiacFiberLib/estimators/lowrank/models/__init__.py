"""The PGD and POD models, which describe fibers in wall coordinates."""
