"""`kubecast eval`: try a JMESPath expression on some JSON, as a rule would run it."""

import sys

import click
import orjson

from kubecast.expressions.budget import MAX_STEPS, MAX_TEXT, Budget
from kubecast.expressions.query import Query
from kubecast.model.errors import KubecastError
from kubecast.model.objects import Json
from kubecast_cli.files import MAX_FILE_BYTES, FileError, decode_text
from kubecast_cli.files.trees import likely_mistake
from kubecast_cli.output import output_option, print_data

_INPUT = "<stdin>"


@click.command("eval")
@click.argument("expression")
@click.option("--dialect", metavar="NAME", default="jmespath", help="Only jmespath is supported.")
@output_option(default="json")
def command(expression: str, dialect: str, output: str) -> None:
    """Run a JMESPath expression on the JSON on standard input.

    \b
    Example:
      kubectl get secret regcred -o json | kubecast eval 'keys(data)'

    Exits with 1 if the expression or the input is wrong.
    """
    if dialect != "jmespath":
        raise KubecastError(f"the dialect {dialect!r} is not supported: only 'jmespath' is")
    query = Query(expression, "expression")
    data = _read_input()
    # A list of objects is larger than anything that a rule sees, and gets more room to match.
    budget = Budget(MAX_STEPS + len(data), MAX_TEXT + 8 * len(data))
    print_data(query.search(_parse(decode_text(data, _INPUT)), budget), output)


def _read_input() -> bytes:
    try:
        return sys.stdin.buffer.read(MAX_FILE_BYTES + 1) if sys.stdin else b""
    except OSError as error:
        raise FileError(_INPUT, None, f"cannot be read: {error.strerror}") from None


def _parse(text: str) -> Json:
    if not text.strip():
        raise FileError(_INPUT, None, "is empty; expected one JSON value")
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        line, cause = error.lineno, f"not valid JSON at column {error.colno}: {error.msg}"
    # Raised out here, because the parser's error holds the whole input.
    raise FileError(_INPUT, line, cause + likely_mistake(text, line))
