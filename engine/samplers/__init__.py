"""The methods that simulate from a model, and what they share."""
