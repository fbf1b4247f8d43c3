"""A result for people to read: a verdict and tables, which the terminal shows too, and a page with plots."""
