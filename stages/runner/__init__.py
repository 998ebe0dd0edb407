"""Running jobs: their processes, locks, resources and progress."""
