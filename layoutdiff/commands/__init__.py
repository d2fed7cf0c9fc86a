"""The commands of `python -m layoutdiff`. Each imports what is heavy only once it runs."""
