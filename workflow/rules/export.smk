# The job writes the files of paths.EXPORTS too. As outputs, Snakemake would delete them before
# it starts, and a failure would cost the last good model.
rule export:
    """Save a data set's winning model with its predictions and embeddings."""
    input:
        graph=inputs_of(paths.EXPORT_RECEIPT, "ingest"),
        split=inputs_of(paths.EXPORT_RECEIPT, "split"),
        transforms=inputs_of(paths.EXPORT_RECEIPT, *TRANSFORMS),
        searches=inputs_of(paths.EXPORT_RECEIPT, "search"),
        runs=inputs_of(paths.EXPORT_RECEIPT, "train"),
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
