"""From a table to a scored model and its results, for Python, the command line and the report."""
