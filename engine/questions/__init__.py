"""The questions that are asked of a posterior, each written once for every model."""
