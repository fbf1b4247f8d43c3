"""The action that minimises posterior expected loss."""
