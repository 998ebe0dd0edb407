# The job also writes paths.EXPORTS. They are not outputs, which Snakemake deletes before a job
# starts: a failure would then lose the last good model.
rule export:
    """Save a data set's winning model with its predictions and embeddings."""
    input:
        graph=inputs_of(paths.EXPORT_RECEIPT, "ingest"),
        split=inputs_of(paths.EXPORT_RECEIPT, "split"),
        transforms=inputs_of(paths.EXPORT_RECEIPT, *TRANSFORMS),
        choices=inputs_of(paths.EXPORT_RECEIPT, "search", "portfolio"),
        runs=inputs_of(paths.EXPORT_RECEIPT, *RUN_STAGES),
        refits=inputs_of(paths.EXPORT_RECEIPT, "refit"),
        importance=inputs_of(paths.EXPORT_RECEIPT, "importance"),
        embeddings=inputs_of(paths.EXPORT_RECEIPT, "mapreduce"),
    output:
        receipt=paths.EXPORT_RECEIPT,
    log:
        "data/logs/export/{study}/{dataset}.log",
    conda:
        ENVIRONMENT
    threads: threads_of(paths.EXPORT_RECEIPT)
    resources:
        mem_mb=memory_of(paths.EXPORT_RECEIPT),
        runtime=minutes_of(paths.EXPORT_RECEIPT),
        gpu=gpus_of(paths.EXPORT_RECEIPT),
    params:
        job=job_of(paths.EXPORT_RECEIPT),
    shell:
        RUN_JOB
