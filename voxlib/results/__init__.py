"""Writing outputs: the overwrite policy, tables, Praat files, run records and the site."""
