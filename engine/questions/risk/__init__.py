"""How good a rule is before any data are seen."""
