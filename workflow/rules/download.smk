rule download:
    """Fetch a data set's files and check their checksums."""
    output:
        receipt=paths.DOWNLOAD,
    log:
        "data/logs/download/{dataset}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=memory_of(paths.DOWNLOAD),
        runtime=minutes_of(paths.DOWNLOAD),
    params:
        job=job_of(paths.DOWNLOAD),
    shell:
        RUN_JOB
