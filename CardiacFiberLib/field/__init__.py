"""The one result type, with its angles, statistics, comparison and transfer."""
