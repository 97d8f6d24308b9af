import base64
import copy
import hashlib
import random
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubecast.expressions.filters import FILTERS, TESTS
from kubecast.expressions.methods import METHODS
from kubecast.expressions.template import Template
from kubecast.model.errors import InvalidRuleError, RenderError

CONTEXT = {
    "source": {
        "metadata": {"name": "db"},
        "data": {"items": "007", "password": "hunter2", "code": "{{ 6 * 7 }}"},
        "spec": {
            "replicas": 3,
            "paused": True,
            "nothing": None,
            "ports": [{"name": "web", "port": 80}, {"name": "dns", "port": 53, "udp": True}],
        },
    }
}


def render(value, context=CONTEXT):
    return Template(value, "t").render(context)


def failure(value, context=CONTEXT):
    template = Template(value, "t")
    with pytest.raises(RenderError) as caught:
        template.render(context)
    assert caught.value.__context__ is None
    return caught.value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{ source.data.items }}", "007"),
        ("{{ '[1]' }}", "[1]"),
        ("{{ source.spec.replicas }}", 3),
        ("{{- source.spec.paused -}}", True),
        ("{{ source.spec.nothing }}", None),
        ("{{ source.metadata }}", {"name": "db"}),
        ("{{ (1, 2) }}", [1, 2]),
        ("{{ range(2) }}", [0, 1]),
        ("{{ source.spec.ports | map(attribute='port') }}", [80, 53]),
        ("{{ 1 }}{{ 2 }}", "12"),
        ("{{ 1 }}\n", "1\n"),
        ("{% if true %}{{ 1 }}{% endif %}", "1"),
        ("is {{ source.spec.paused }} " + "{{ 1.5 ~ false }}", "is true 1.5false"),
    ],
)
def test_only_a_lone_expression_keeps_its_type(text, expected):
    result = render(text)

    assert (result, type(result)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("'é' | b64encode", "w6k="),
        ("'w6k=\\n' | b64decode", "é"),
        ("'abc' | sha256", hashlib.sha256(b"abc").hexdigest()),
        ("{'b': '<é>&', 'a': [none]} | tojson", '{"a":[null],"b":"<é>&"}'),
        ("{'a': 1} | tojson(indent=2)", '{\n  "a": 1\n}'),
        ("source | jmespath('spec.ports[?udp].name')", ["dns"]),
        ("source.spec.ports | selectattr('udp', 'defined') | join(',', attribute='name')", "dns"),
        ("source.spec.ports | map(attribute='udp') | map('default', false)", [False, True]),
        (
            "source.spec.ports | sort(attribute='port') | first",
            CONTEXT["source"]["spec"]["ports"][1],
        ),
        ("source.spec.ports | sum(attribute='port')", 133),
        ("[3, 1, 3] | unique | select('gt', 1) | max", 3),
        ("[1, true, 'a'] | join('-')", "1-true-a"),
        ("[1, 2, 3] | batch(2, 0)", [[1, 2], [3, 0]]),
        ("[1, 2, 3] | slice(2) | reverse", [[3], [1, 2]]),
        ("{'b': 1, 'a': 2} | dictsort(by='value')", [["b", 1], ["a", 2]]),
        ("'a\\nb' | indent(2)", "a\n  b"),
        ("'aaaa bb' | wordwrap(3)", "aaa\na\nbb"),
        ("' a b ' | trim | title | replace(' ', 0) | center(5)", " A0B "),
        ("'abcdef' | truncate(4, true, '', 0)", "abcd"),
        ("{'q': 'a&b', 'on': true} | urlencode", "on=true&q=a%26b"),
        ("'1.26' | float | round(1)", 1.3),
        ("'ff' | int(base=16) // 2 % 100 - 2 ** 3", 19),
        ("'%s-%03d%%' % (true, 7)", "true-007%"),
        ("'%(a)s' | format(a='x')", "x"),
        ("'{}:{n:>{}.1f}'.format('a', 5, n=2)", "a:  2.0"),
        ("'a.b.c'.rsplit('.', 1) + 'x y'.split()", ["a.b", "c", "x", "y"]),
        ("'a=b'.partition('=')", ["a", "=", "b"]),
        ("'abc'.startswith(('x', 'a')) and 'abc'[1:].upper().zfill(3)", "0BC"),
        ("source.data.get('absent', 'no') ~ source.data.items()[1][1]", "no007"),
        ("dict(source.metadata, **{'a': 1})", {"name": "db", "a": 1}),
        ("1 < source.spec.replicas <= 3 and 'b' in 'abc' and 'x' not in source.data", True),
        ("source.metadata.labels.team | default('none')", "none"),
        ("source.metadata.labels['team'] is defined", False),
        ("'x' if false", ""),
    ],
)
def test_an_expression_gives_its_value(expression, expected):
    assert render("{{ " + expression + " }}") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{% for k, v in {'b': 1, 'a': 2}.items() %}{{ loop.index }}{{ k }}{% endfor %}", "1a2b"),
        ("{% for n in range(5) if n is odd %}{{ loop.cycle('x', 'y') }}{% endfor %}", "xy"),
        ("{% for n in [] %}{% else %}none{% endfor %}", "none"),
        (
            "{% for n in [1, [2, [3]]] recursive %}{{ n if n is number else loop(n) }}{% endfor %}",
            "123",
        ),
        (
            "{% set ns = namespace(n=0) %}{% for i in [1, 2] %}{% set ns.n = ns.n + i %}"
            "{% endfor %}{{ ns.n }}",
            "3",
        ),
        (
            "{% macro m(a, b=2) %}{{ a + b }}{{ caller() }}{% endmacro %}"
            "{% call m(1) %}!{% endcall %}",
            "3!",
        ),
        ("{% set a %}x{% endset %}{% filter upper %}{{ a }}{% endfilter %}", "X"),
        ("{% with a = 1 %}{{ a }}{% endwith %}{% raw %}{{ a }}{% endraw %}", "1{{ a }}"),
    ],
)
def test_statements_work_as_in_jinja(text, expected):
    assert render(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\r\nb\nc\r{{ 1 }}\r\n\n", "a\r\nb\nc\r1\r\n\n"),
        ("a\r\n{%- if\r\ntrue -%}\r\nb{% endif %}", "ab"),
        ("\x1c\r{{ '\\x1d\r' }}", "\x1c\r\x1d\r"),
        ("echo ${#x} ${#} {#NAME}", "echo ${#x} ${#} {#NAME}"),
        ("${#x} {{ '${#y}' }} {# note #}${#}", "${#x} ${#y} ${#}"),
        ("a{# note #}b", "ab"),
        ("{{ source.data.code }}!", "{{ 6 * 7 }}!"),
    ],
)
def test_text_stays_as_it_was_written(text, expected):
    assert render(text) == expected


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab \t\r\n$#}%\x1c\u2028é"), st.text())
def test_any_text_around_or_inside_an_expression_survives(around, inside):
    assert render(around + "<{{ x }}>" + around, {"x": inside}) == f"{around}<{inside}>{around}"


def test_keys_and_nested_strings_are_rendered():
    value = {"{{ source.metadata.name }}-key": [1, {"{{ 80 }}": "{{ source.spec.paused }}"}]}

    assert render(value) == {"db-key": [1, {"80": True}]}


def test_two_keys_that_render_alike_are_an_error():
    assert failure({"db": 1, "{{ source.metadata.name }}": 2}).code == "DuplicateKey"


def test_names_are_the_context_names_and_not_the_templates_own():
    value = {"{{ a }}": ["{% for i in range(b) %}{{ i ~ c.d }}{% endfor %}", "{{ e[1:] }}"]}

    assert Template(value, "t").names == {"a", "b", "c", "e"}


def test_text_is_asked_of_scalars_only():
    assert Template("{{ source.spec.paused }}", "t").render_text(CONTEXT) == "true"
    assert Template(3, "t").render_text(CONTEXT) == "3"
    for name in ("ports", "nothing", "ports[0]"):
        with pytest.raises(RenderError, match="NotText at t"):
            Template("{{ source.spec." + name + " }}", "t").render_text(CONTEXT)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("{{ nope }}", "nope"),
        ("{{ nope.a | default(1) }}", "nope"),
        ("a{{ source.metadata.nmae }}", "nmae"),
        ("{{ source.metadata.items }}", "items"),
        ("{{ source.data['tls.key'] | b64decode }}", "tls.key"),
        ("{{ [1, {'a': source.nope.deeper}] }}", "nope"),
        ("{{ [nope] | tojson }}", "nope"),
        ("{{ source.spec.ports | map(attribute='udp') }}", "udp"),
        ("{% if source.nope %}{% endif %}", "nope"),
        ("{% for a in nope %}{% endfor %}", "nope"),
        ("{{ nope == 1 }}", "nope"),
        ("{{ nope | int }}", "nope"),
        ("{{ nope | jmespath('a') }}", "nope"),
        ("{{ range(nope) }}", "nope"),
        ("{{ lipsum() }}", "lipsum"),
        ("{{ source.metadata.name.upper }}", "upper"),
        ("{{ source.__class__ }}", "__class__"),
        ("{{ namespace().__class__ }}", "__class__"),
    ],
)
def test_an_undefined_name_is_an_error_that_names_it(text, name):
    assert str(failure({"a": [text]})) == f"Undefined at t.a[0]: {name!r} is not defined"


@pytest.mark.parametrize(
    "expression",
    [
        "source.data[p]",
        "[source] | map(attribute=p)",
        "[1] | map(p)",
        "[1] | select(p)",
        "p | b64decode",
        "p + 1",
        "p | round",
        "p | truncate(1, end=p)",
        "p()",
        "'%d' % p",
        "('%(' ~ p ~ ')s') % {}",
        "('{' ~ p ~ '}').format()",
        "'{:{}}'.format(1, p)",
        "source | jmespath(p ~ '(')",
        "source | jmespath(p ~ '(@)')",
        "p | jmespath('abs(@)')",
        "range(**{p: 1})",
        "{p: 1} | int",
    ],
)
def test_an_error_holds_no_value(expression):
    error = failure("{% set p = source.data.password %}{{ (" + expression + ") | tojson }}")

    assert "hunter2" not in str(error)


@pytest.mark.parametrize(
    "text",
    [
        "{{ range }}",
        "a{{ namespace() }}",
        "a{{ source.metadata }}",
        "a{{ none }}",
        "{{ '%s' % [range] }}",
        "{{ '{0.__class__}'.format('') }}",
        "{{ '{!r}'.format(range) }}",
        "{{ [range] | join }}",
        "{{ [range] | jmespath('to_string(@)') }}",
        "{{ range | urlencode }}",
        "{{ self }}",
        "{{ 'nan' | float }}",
        "{{ 1e308 * 10 }}",
        "{{ 2 ** 64 }}",
        "{{ (-1) ** 0.5 }}",
        "{{ 1 / 0 }}",
        "{{ {1: 2} }}",
        "{{ '/w==' | b64decode }}",
        "{{ [-1] | map('$' ~ 'spend') }}",
    ],
)
def test_what_is_not_stable_json_is_an_error(text):
    assert failure(text).path == "t"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{{ unclosed", "line 1"),
        ("\n{% if false %}{{ 1 | nope }}{% endif %}", "line 2: the filter 'nope'"),
        ("{{ [1] | random }}", "'random'"),
        ("{{ [1] | map('pprint') }}", "'pprint'"),
        ("{{ [1] | selectattr('a', 'nope') }}", "the test 'nope'"),
        ("{{ 1 is sameas 1 }}", "'sameas'"),
        ("{{ source.data.pop('items') }}", "the method 'pop'"),
        ("{{ source | jmespath('a.[') }}", "JMESPath"),
        ("{% include 'x' %}", "'include'"),
        ("{% set source.x %}1{% endset %}", "namespace"),
        ("{% set ns = namespace() %}{% set ns, ns.x = source, 1 %}", "namespace"),
        ("{{ 1e999 }}", "finite"),
        ("{{ '\\ud800' }}", "UTF-8"),
        ("{{ " + "9" * 5000 + " }}", "cannot be compiled"),
        ("{{ " + "(" * 26 + "1" + ")" * 26 + " }}", "25 levels"),
        ("{{ 1" + " + 1" * 60 + " }}", "50 levels"),
        ("{{ " + "not " * 5000 + "1 }}", "too complex"),
        ("{% for a in b %}" * 25 + "{% endfor %}" * 25, "cannot be compiled"),
        ("{{ a }}" * 10_000, "steps"),
        (float("nan"), "finite"),
        ({1: "a"}, "must be text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_template_makes_the_rule_invalid_at_its_field(text, cause):
    with pytest.raises(InvalidRuleError) as caught:
        Template({"data": {"ca.crt": [0, text]}}, "t")

    assert caught.value.field == "t.data['ca.crt'][1]"
    assert cause in caught.value.cause


def test_a_template_cannot_write_to_its_context():
    context = copy.deepcopy(CONTEXT)

    failure("{% set source.x = 1 %}", context)

    assert context == CONTEXT


def repeated(start, step, then="", times=200):
    return (
        f"{{% set ns = namespace(a={start}, b={start}) %}}{{% for _ in range({times}) %}}"
        f"{{% set ns.a = {step} %}}{{% set ns.b = {step.replace('ns.a', 'ns.b')} %}}"
        f"{{% endfor %}}{then}"
    )


def often(body):
    return "{% set s = 'a' * 2000000 %}{% for _ in range(9999) %}" + body + "{% endfor %}"


RUNAWAYS = [
    "{% set r = range(999) %}" + "{% for a in r %}" * 4 + "{% endfor %}" * 4,
    "{% set r = range(9999) %}{% for a in r %}{% for b in r if false %}{% endfor %}{% endfor %}",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    "{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(25) }}",
    "{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}",
    repeated("'a'", "ns.a ~ ns.a"),
    repeated("'a'", "ns.a + ns.a"),
    repeated("[1]", "ns.a + ns.a"),
    repeated("3", "ns.a * ns.a"),
    repeated("'a'", "ns.a | b64encode"),
    repeated("'a'", "ns.a | tojson"),
    repeated("'%'", "ns.a | urlencode", times=9999),
    repeated("1", "[ns.a]", "{{ ns.a | tojson }}"),
    *(
        repeated("1", "[ns.a, ns.a]", "{{ " + use + " }}", times=50)
        for use in ("ns.a == ns.b", "ns.a in [ns.b]", "[ns.a, ns.b] | sort", "ns.a | tojson")
    ),
    repeated(
        "1",
        "[ns.a, ns.a]",
        "{{ [namespace(a=ns.a), namespace(a=ns.b)] | max(attribute='a') }}",
        times=50,
    ),
    "{{ [{'k': 'A' * 999999}] | sort(attribute='k,' * 99999) }}",
    *map(often, ["{{ s }}", "x" * 9999, "{% set t = s[1:] %}", "{{ 'b' in s }}"]),
    *(
        "{{ " + expression + " }}"
        for expression in (
            *("range(10 ** 18)", "'a' * 10 ** 10", "10 ** 10 * [1]", "9 ** (9 ** 9)"),
            *("[[1] * 9999] * 9999", "'%9999999999s' % 'a'", "'%.9999999999f' | format(1)"),
            *("'{:9999999999}'.format(1)", "'{:{}}'.format('a', 10 ** 10)"),
            "('{0}' * 9999).format('a' * 99999)",
            "('%(a)s' * 9999) % {'a': 'a' * 99999}",
            *("'a' | center(10 ** 10)", "'a'.ljust(10 ** 10)", "'a'.zfill(10 ** 10)"),
            *("'a' | indent(10 ** 10)", "('a\\n' * 9999) | indent('a' * 999999)"),
            *("range(9999) | join('a' * 999999)", "('a' * 999999).join('a' * 9999)"),
            "('a' * 99999) | replace('', 'a' * 99999)",
            *("[1] | batch(10 ** 10, 0)", "[1] | slice(10 ** 10)"),
            *(
                "('a' * 400000) | wordwrap(1)",
                "('a ' * 9999) | wordwrap(1, wrapstring='a' * 99999)",
            ),
            *(
                "('a ' * 9999999).split()",
                "('\\n' * 9999999).splitlines()",
                "('a' * 9999999) | list",
            ),
            "('a' * 999999).strip('b' * 999999 ~ 'a')",
            "('a' * 999999).rfind('ab' ~ 'a' * 99999)",
            "range(9999) | map('center', 999999)",
            "['a'] | sort(attribute='a,' * 9999999)",
            "1 | jmespath('[@,@]' ~ '|[@,@]' * 50)",
        )
    ),
]


@pytest.mark.parametrize("text", RUNAWAYS, ids=lambda text: text[-70:])
def test_a_runaway_template_stops_at_a_stated_limit(text):
    error = failure(text)

    assert "the limit is" in error.detail or "64 bits" in error.detail


@pytest.mark.parametrize(
    "expression",
    ["'%900000000s' % 'a'", "'a' | center(900000000)", "'a' * 900000000", "range(9000000)"],
)
def test_a_huge_constant_is_made_neither_when_compiling_nor_when_rendering(expression):
    tracemalloc.start()
    try:
        failure("x{{ " + expression + " }}")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak < 2**22


@pytest.mark.parametrize(
    "expression",
    [
        "1 | round(-9999999999)",
        "'%9999999999d' is odd",
        "'%*d' % (10 ** 10, 1)",
        "[[1]] | sum(start=[])",
    ],
)
def test_an_argument_that_hides_great_work_is_refused(expression):
    assert failure("{{ " + expression + " }}").code in ("BadOperand", "BadFormat")


def test_a_mebibyte_of_random_bytes_can_be_decoded_encoded_and_hashed():
    data = random.Random(1).randbytes(2**20)
    context = {"blob": base64.b64encode(data).decode()}

    result = render(
        ["{{ blob | b64decode | b64encode }}", "{{ blob | b64decode | sha256 }}"], context
    )

    assert result == [context["blob"], hashlib.sha256(data).hexdigest()]


OPERANDS = st.sampled_from(
    [
        *("source.data.password", "source.data", "source.spec.ports", "[range, namespace()]"),
        *("range", "nope", "none", "true", "-1", "2", "1.5", "10 ** 18", "''", "'%s{}'", "[]"),
    ]
)
FORMS = st.sampled_from(
    [
        *(f"(%s) | {name}(%s)" for name in sorted(FILTERS)),
        *(f"(%s).{name}(%s)" for name in sorted(METHODS)),
        *(f"(%s) is {name}(%s)" for name in sorted(TESTS) if name.isalpha()),
    ]
)


@settings(derandomize=True, max_examples=600, deadline=None)
@given(FORMS, OPERANDS, st.lists(OPERANDS, max_size=2))
def test_any_operation_gives_data_or_an_error_without_values(form, subject, arguments):
    try:
        outcome = repr(render("{{ " + form % (subject, ", ".join(arguments)) + " }}"))
    except (RenderError, InvalidRuleError) as error:
        outcome = str(error).replace("hunter2", "<leaked>")

    assert not any(sign in outcome for sign in ("<", "0x", "Undefined'"))
