"""Studies: their keys, their validation, and the plan of jobs that runs them."""
