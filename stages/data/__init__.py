"""The data model: a `Dataset` of typed tables, and the `GraphBuilder` that makes it a graph."""
