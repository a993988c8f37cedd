"""The work behind the Slicer panel that needs no Slicer, so that a worker process can do it."""
