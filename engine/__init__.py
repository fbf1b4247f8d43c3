"""Bayesian inference as a plain Python API. Knows nothing of HTTP, Pydantic or jobs."""
