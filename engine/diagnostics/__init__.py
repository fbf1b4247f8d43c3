"""What draws say, and whether to believe it. Works on arrays and knows nothing of models."""
