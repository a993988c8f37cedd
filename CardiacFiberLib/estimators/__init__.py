"""The methods that turn a placed scan into a fiber field."""
