"""How often an analysis would be right, found by running it on simulated data."""
