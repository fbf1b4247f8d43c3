"""Work that outlives a request. The `jobs` table holds the truth, and DBOS's queue hands out tickets to act on it."""
