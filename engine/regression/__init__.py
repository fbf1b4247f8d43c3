"""Regression by formula: from its text to statements, and the answers that need no sampler."""
