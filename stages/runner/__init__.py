"""Execution of jobs: their processes, locks, resources and progress."""
