"""Graphmill: compare graph neural networks and their samplers on a graph.

The public interface is the command line, the study file and the output files. The modules of this
package are internal.
"""
