"""What a posterior's draws say about its normalising constant, and about observations left out."""
