rule ingest:
    """Turn a data set into the canonical graph."""
    input:
        receipt=inputs_of(paths.GRAPH, "download"),
    output:
        graph=paths.GRAPH,
    log:
        "data/logs/ingest/{graph}.log",
    conda:
        ENVIRONMENT
    threads: threads_of(paths.GRAPH)
    resources:
        mem_mb=memory_of(paths.GRAPH),
        runtime=minutes_of(paths.GRAPH),
    params:
        job=job_of(paths.GRAPH),
    shell:
        RUN_JOB
