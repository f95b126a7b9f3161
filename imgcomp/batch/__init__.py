"""Many files at once: find inputs, plan outputs, and run one job per file.

A job is a plain function of a task and of settings, both picklable, that returns a report.
"""
