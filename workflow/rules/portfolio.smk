rule portfolio:
    """Decide which members of `auto` run, and for how long."""
    input:
        graph=paths.GRAPH,
        split=inputs_of(paths.PORTFOLIO, "split"),
    output:
        allotments=paths.PORTFOLIO,
    log:
        "data/logs/portfolio/{graph}/{name}.log",
    priority: priority_of(paths.PORTFOLIO)
    conda:
        ENVIRONMENT
    threads: threads_of(paths.PORTFOLIO)
    resources:
        mem_mb=memory_of(paths.PORTFOLIO),
        runtime=minutes_of(paths.PORTFOLIO),
    params:
        job=job_of(paths.PORTFOLIO),
    shell:
        RUN_JOB
