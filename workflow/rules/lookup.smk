rule lookup:
    """Compute the top-k list of each node, item or user."""
    input:
        export=paths.EXPORT_RECEIPT,
    output:
        recommendations=paths.RECOMMENDATIONS,
    log:
        "data/logs/lookup/{study}/{dataset}.log",
    conda:
        ENVIRONMENT
    threads: threads_of(paths.RECOMMENDATIONS)
    resources:
        mem_mb=memory_of(paths.RECOMMENDATIONS),
        runtime=minutes_of(paths.RECOMMENDATIONS),
        gpu=gpus_of(paths.RECOMMENDATIONS),
    params:
        job=job_of(paths.RECOMMENDATIONS),
    shell:
        RUN_JOB
