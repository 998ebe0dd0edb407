# The workflow lives in workflow/, which also ships inside the installed package.


include: "workflow/Snakefile"


# Snakemake takes no default target from an included file.
rule default:
    default_target: True
    input:
        rules.all.input,
