"""Which of several independent arms is best, and by how much."""
