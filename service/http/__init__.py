"""What every route shares, and the routes that belong to no one feature."""
