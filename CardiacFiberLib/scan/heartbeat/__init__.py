"""What the heartbeat does to a scan: the b-values of a stimulated echo, and the cardiac phases."""
