"""A module per operation, each with its request, its result and one function."""
