"""The HTTP service around the engine: schemas, routes, limits and jobs."""
