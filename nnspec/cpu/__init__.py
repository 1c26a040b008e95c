"""The CPU back end: prints a plan as a Python module, compiles that module, and runs it on a team of threads."""
