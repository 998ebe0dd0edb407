"""Train/validation/test splits. Each kind defines `make_splits(graph, split, views, **options)`."""
