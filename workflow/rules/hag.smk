rule hag:
    """Search a graph view for partial sums that nodes can share."""
    input:
        graph=paths.GRAPH,
        split=inputs_of(paths.HAG, "split"),
    output:
        hag=paths.HAG,
    log:
        "data/logs/hag/{graph}/{name}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_of(paths.HAG),
        runtime=minutes_of(paths.HAG),
    params:
        job=job_of(paths.HAG),
    shell:
        RUN_JOB
