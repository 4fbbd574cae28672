"""A config class as a command line: a flag for each field, and `--config` for a YAML file of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic.fields import FieldInfo

from raypad._runtime import files
from raypad._runtime.options import Options, read_yaml, validated
from raypad.errors import InputError

# Options that no config class has, because they only concern the command line. A config file may give them too.
_SWITCHES = {
    "json": click.Option(["--json"], is_flag=True, help="Print the results as JSON on stdout, and nothing else."),
    "verbose": click.Option(["--verbose"], is_flag=True, help="Print every table, and not just a summary."),
    "dry_run": click.Option(["--dry-run"], is_flag=True, help="Say how many images would be scored and why, and stop."),
    "every": click.Option(
        ["--every"], metavar="DURATION", help="Do it again at this interval, such as 1h, until stopped."
    ),
}
# Help lists these first, then the command's own options, then those that it inherits.
_LISTED_FIRST = ("dataset", "model", "submission", "architecture", "method", "out", "labels", "by")


def command(
    config_class: type[Options],
    action: Callable[..., None],
    argument: str | None = None,
    switches: Sequence[str] = (),
) -> click.Command:
    """`action` gets the config, and each of `switches` by name. The field `argument` is given without a flag."""
    fields = _documented_fields(config_class)
    parameters: list[click.Parameter] = [_option(name, field) for name, field in fields.items() if name != argument]
    parameters += [_SWITCHES[name] for name in switches]
    parameters.append(click.Option(["--config"], metavar="FILE", help="Any of these options as YAML. Flags win."))
    help_text = config_class.__doc__ or ""
    if argument:
        parameters.append(_argument(argument, fields[argument]))
        help_text += f"\n\n{fields[argument].title}: {fields[argument].description}"

    def callback(config: str | None, **flags: Any) -> None:
        values = read_yaml(files.read_text(config), files.redacted(config)) if config else {}
        values |= _typed_values(flags, fields)
        if argument and argument not in values and fields[argument].is_required():
            raise InputError(f"{fields[argument].title} is required. See --help.")
        switch_values = {name: _SWITCHES[name].type(values.pop(name, None)) for name in switches}
        origin = f"{files.redacted(config)} or the flags" if config else None
        action(validated(config_class, values, origin), **switch_values)

    return click.Command(None, params=parameters, callback=callback, help=help_text)


def _documented_fields(config_class: type[Options]) -> dict[str, FieldInfo]:
    """The fields that get a flag, in the order of the help."""
    fields = config_class.model_fields
    order = [*_LISTED_FIRST, *config_class.__annotations__, *fields]
    return {fields[name].alias or name: fields[name] for name in order if name in fields and fields[name].description}


def _typed_values(flags: Mapping[str, Any], fields: Mapping[str, FieldInfo]) -> dict[str, Any]:
    """What the user typed, without click's defaults. Click takes any flag several times, so that we can refuse."""
    context = click.get_current_context()
    values = {}
    for name, value in flags.items():
        if context.get_parameter_source(name) is not ParameterSource.COMMANDLINE or value == ():
            continue
        if not isinstance(value, tuple) or _is_repeatable(fields[name]):
            values[name] = value
        elif len(value) == 1:
            values[name] = value[0]
        else:
            raise InputError(f"--{_dashed(name)} takes one value, but got {', '.join(map(repr, value))}.")
    return values


def _argument(name: str, field: FieldInfo) -> click.Argument:
    metavar = f"{field.title}..." if _is_repeatable(field) else field.title
    return click.Argument([name], nargs=-1, metavar=metavar)


def _option(name: str, field: FieldInfo) -> click.Option:
    flag = _dashed(name)
    help_text = field.description or ""
    if field.annotation is bool:
        spelling = f"--{flag}/--no-{flag}" if field.default else f"--{flag}"
        return click.Option([spelling], is_flag=True, help=help_text)
    if remarks := _remarks(field):
        help_text += f" [{'; '.join(remarks)}]"
    metavar = field.title or "|".join(_choices(field.annotation))
    return click.Option([f"--{flag}"], multiple=True, metavar=metavar, help=help_text)


def _remarks(field: FieldInfo) -> list[str]:
    default = field.default
    if isinstance(default, tuple):
        default = ", ".join(map(str, default))
    remarks = []
    if field.is_required():
        remarks.append("required")
    elif default not in (None, ""):
        remarks.append(f"default: {default}")
    if _is_repeatable(field):
        remarks.append("repeatable")
    return remarks


def _choices(annotation: Any) -> list[str]:
    """The values of each Literal within a type."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    choices = []
    for inner in get_args(annotation):
        choices += _choices(inner)
    return choices


def _is_repeatable(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is tuple


def _dashed(name: str) -> str:
    return name.replace("_", "-")
