"""The model language: text becomes checked graphs. Nothing here ever reaches `eval`."""
