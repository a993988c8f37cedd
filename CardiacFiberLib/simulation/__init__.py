"""Hearts whose fibers are known, and simulated scans of them."""
