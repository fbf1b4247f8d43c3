"""Samplers that update a few parameters at a time, each by a step that is written as a graph."""
