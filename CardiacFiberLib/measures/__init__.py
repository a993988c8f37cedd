"""What a study reports of a field: measures by segment, layer and slice, and their maps."""
