RECOMMENDATIONS = "reports/{study}/{dataset}/recommendations.parquet"


rule lookup:
    """List the nearest items for each item and each board."""
    input:
        inputs_of(RECOMMENDATIONS),
    output:
        recommendations=RECOMMENDATIONS,
    log:
        "data/logs/lookup/{study}/{dataset}.log",
    conda:
        ENVIRONMENT
    threads: threads_by_size
    resources:
        mem_mb=memory_by_size,
    params:
        job=job_of(RECOMMENDATIONS),
    shell:
        RUN_JOB
