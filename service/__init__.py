"""The HTTP service around the engine: schemas, routes, limits and jobs."""

__version__ = "0.1.0"
