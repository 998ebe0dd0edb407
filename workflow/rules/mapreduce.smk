rule mapreduce:
    """Compute one layer for one shard of the nodes, or reduce items to their users."""
    input:
        graph=paths.GRAPH,
        split=inputs_of(paths.STATES, "split"),
        transforms=inputs_of(paths.STATES, *TRANSFORMS),
        searches=inputs_of(paths.STATES, "search"),
        runs=inputs_of(paths.STATES, "train"),
        previous_round=inputs_of(paths.STATES, "mapreduce"),
    output:
        states=paths.STATES,
    log:
        "data/logs/mapreduce/{graph}/{name}.log",
    conda:
        ENVIRONMENT
    threads: threads_of(paths.STATES)
    resources:
        mem_mb=memory_of(paths.STATES),
        runtime=minutes_of(paths.STATES),
        gpu=gpus_of(paths.STATES),
    params:
        job=job_of(paths.STATES),
    shell:
        RUN_JOB
