"""Train/validation/test splits. Each kind defines `divide(graph, split, views, **options)`."""
