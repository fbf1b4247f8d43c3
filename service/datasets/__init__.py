"""Tables uploaded as files: reading them as people save them, storing them, and their routes."""
