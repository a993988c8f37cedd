"""The fiber field, with its angles, measures and comparison, and its mapping to another wall."""
