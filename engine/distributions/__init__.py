"""Distributions known in closed form or by quadrature: the priors, marginals and predictives of exact models."""
