rule precompute:
    """Propagate features or run random walks on a view."""
    input:
        graph=paths.GRAPH,
        split=inputs_of(paths.PRECOMPUTED, "split"),
    output:
        precomputed=paths.PRECOMPUTED,
    log:
        "data/logs/precompute/{graph}/{name}.log",
    conda:
        ENVIRONMENT
    threads: threads_of(paths.PRECOMPUTED)
    resources:
        mem_mb=memory_of(paths.PRECOMPUTED),
        runtime=minutes_of(paths.PRECOMPUTED),
    params:
        job=job_of(paths.PRECOMPUTED),
    shell:
        RUN_JOB
