rule split:
    """Assign the training, validation and test examples, and make the views."""
    input:
        graph=paths.GRAPH,
    output:
        split=paths.SPLIT,
    log:
        "data/logs/split/{graph}/{name}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_of(paths.SPLIT),
        runtime=minutes_of(paths.SPLIT),
    params:
        job=job_of(paths.SPLIT),
    shell:
        RUN_JOB
