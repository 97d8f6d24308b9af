"""The planner: turns rules and sources into commands."""
