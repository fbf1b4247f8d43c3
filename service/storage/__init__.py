"""Everything that is kept: jobs, their draws and datasets, in SQLite or PostgreSQL by one code path."""
