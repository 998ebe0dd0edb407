"""What is held out, one file per kind of split: `divide(graph, split, views, **options)`."""
