"""The real watcher, planner and applier on a virtual clock, under faults that a seed picks.

Run `python -m tests.simulation --help`.
"""
