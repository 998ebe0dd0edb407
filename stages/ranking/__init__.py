"""Lists of the likeliest links or items: what is asked, how it is scored, and how it is judged."""
