"""Runs a program forwards: parameters from their priors, and observations from parameters."""
