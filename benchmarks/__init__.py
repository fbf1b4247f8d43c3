"""Measurements, each printed as a Markdown table. `make bench` runs them all."""
