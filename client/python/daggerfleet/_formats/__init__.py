"""Import and export of datasets of any size.

Each format has a module that opens it as a `Dataset`. An import selects its arrays (`selection`),
converts them chunk by chunk (`conversion`) and uploads them. An export copies the run to a `Spool`
on disk, which the format's writer reads.
"""
