"""Many files at once: plan their outputs, and run one job per file.

A job is a plain function of a task and of settings, both picklable, that returns a report.
"""
