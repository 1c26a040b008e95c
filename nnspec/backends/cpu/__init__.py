"""The CPU back end: plans a program, prints the plan as Python, compiles that, and runs it on a thread pool."""
