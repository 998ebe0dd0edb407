"""Top-k retrieval of links and items: queries, scorers and ranking metrics."""
