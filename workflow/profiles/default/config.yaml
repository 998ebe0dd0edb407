cores: all
# A failed job, such as a download, must not stop those that do not need it.
keep-going: true
# Outputs appear by renaming, so a job that was cut off is safe to run again.
rerun-incomplete: true
# The jobs are many and alike. The exact scheduler would take longer than the short ones do.
scheduler: greedy
# Jobs report their own progress.
quiet: [rules]
