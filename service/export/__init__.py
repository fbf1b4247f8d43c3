"""A job's draws as files: choosing the parameters, and a writer for each format."""
