"""`python -m tests.simulation`: many seeds with a summary, or one with its trace."""

import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import click

from tests.simulation.runs import run_seed

_PROGRESS_EVERY = 250


@click.command()
@click.option("--seeds", type=click.IntRange(1), default=200, help="How many seeds to run.")
@click.option("--from", "first", type=click.IntRange(0), default=0, help="The first seed.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="How many processes run them.")
@click.option("--trace", type=int, metavar="SEED", help="Run one seed, and print all that happens.")
def main(seeds, first, jobs, trace):
    """Check kubecast's promises under simulated faults. Exits 1 if a seed breaks one."""
    if trace is not None:
        run = run_seed(trace, traced=True)
        click.echo("\n".join([*run.trace, str(run)]))
        sys.exit(run.failure is not None)
    started_s, virtual_s, counts, failed = time.monotonic(), 0.0, Counter(), []
    with ExitStack() as stack:
        spread = stack.enter_context(ProcessPoolExecutor(jobs)).map if jobs > 1 else map
        for done, run in enumerate(spread(run_seed, range(first, first + seeds)), 1):
            virtual_s += run.virtual_s
            counts += run.counts
            if run.failure:
                failed.append(run.seed)
                click.echo(run)
            if done % _PROGRESS_EVERY == 0:
                click.echo(f"{done} of {seeds} seeds, {len(failed)} failed", err=True)
    for what, count in sorted(counts.items()):
        click.echo(f"{count:9,} {what}")
    click.echo(
        f"{seeds - len(failed):,} of {seeds:,} seeds keep the promises: "
        f"{virtual_s / 3600:.1f} simulated hours in {time.monotonic() - started_s:.0f} s"
    )
    if failed:
        click.echo(f"Failed: {' '.join(map(str, failed))}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
