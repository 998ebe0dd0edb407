"""Study files and their expansion into jobs."""
