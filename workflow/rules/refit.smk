rule refit:
    """Retrain the winner, or a shard of its members, on all labels."""
    input:
        graph=paths.GRAPH,
        split=inputs_of(paths.REFIT, "split"),
        transforms=inputs_of(paths.REFIT, *TRANSFORMS),
        choices=inputs_of(paths.REFIT, "search", "portfolio"),
        runs=inputs_of(paths.REFIT, *RUN_STAGES),
    output:
        states=paths.REFIT,
    log:
        "data/logs/refit/{graph}/{name}.log",
    priority: priority_of(paths.REFIT)
    conda:
        ENVIRONMENT
    threads: threads_of(paths.REFIT)
    resources:
        mem_mb=memory_of(paths.REFIT),
        runtime=minutes_of(paths.REFIT),
        gpu=gpus_of(paths.REFIT),
    params:
        job=job_of(paths.REFIT),
    shell:
        RUN_JOB
