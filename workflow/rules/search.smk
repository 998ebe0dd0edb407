rule search:
    """Search the hyperparameters on one split."""
    input:
        graph=paths.GRAPH,
        split=inputs_of(paths.SEARCH, "split"),
        transforms=inputs_of(paths.SEARCH, *TRANSFORMS),
    output:
        choice=paths.SEARCH,
    log:
        "data/logs/search/{graph}/{name}.log",
    conda:
        ENVIRONMENT
    threads: threads_of(paths.SEARCH)
    resources:
        mem_mb=memory_of(paths.SEARCH),
        runtime=minutes_of(paths.SEARCH),
        gpu=gpus_of(paths.SEARCH),
    params:
        job=job_of(paths.SEARCH),
    shell:
        RUN_JOB
