"""The maximum likelihood fiber estimator: patches, the AICc search and the local correction."""
