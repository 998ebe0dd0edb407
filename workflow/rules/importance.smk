rule importance:
    """Measure the winner's permutation importance of each column."""
    input:
        graph=paths.GRAPH,
        split=inputs_of(paths.IMPORTANCE, "split"),
        transforms=inputs_of(paths.IMPORTANCE, *TRANSFORMS),
        choices=inputs_of(paths.IMPORTANCE, "search", "portfolio"),
        runs=inputs_of(paths.IMPORTANCE, *RUN_STAGES),
    output:
        importance=paths.IMPORTANCE,
    log:
        "data/logs/importance/{graph}/{name}.log",
    priority: priority_of(paths.IMPORTANCE)
    conda:
        ENVIRONMENT
    threads: threads_of(paths.IMPORTANCE)
    resources:
        mem_mb=memory_of(paths.IMPORTANCE),
        runtime=minutes_of(paths.IMPORTANCE),
        gpu=gpus_of(paths.IMPORTANCE),
    params:
        job=job_of(paths.IMPORTANCE),
    shell:
        RUN_JOB
