"""One module per file format or generator, each with `Settings` and `read(settings, files)`.

A reader without options uses the empty base class `Strict` as its `Settings`.
"""
