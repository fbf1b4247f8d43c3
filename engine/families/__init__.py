"""Models with exact posteriors. `base` holds the idea that the conjugate ones share; the others are a family each."""
