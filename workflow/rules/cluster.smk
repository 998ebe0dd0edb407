rule cluster:
    """Partition the nodes of a graph view."""
    input:
        graph=paths.GRAPH,
        split=inputs_of(paths.PARTITION, "split"),
    output:
        partition=paths.PARTITION,
    log:
        "data/logs/cluster/{graph}/{name}.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_of(paths.PARTITION),
        runtime=minutes_of(paths.PARTITION),
    params:
        job=job_of(paths.PARTITION),
    shell:
        RUN_JOB
