"""The methods that turn a registered scan into a fiber field."""
