"""A config class as a command line: a flag for each field, with `--config` beneath them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic.fields import FieldInfo

from raypad._runtime import files
from raypad._runtime.options import Options, read_yaml, validated
from raypad.errors import InputError

# Options of the command line alone, which a config file may give too.
_SWITCHES = {
    "json": click.Option(["--json"], is_flag=True, help="Print the results as JSON on stdout, and nothing else."),
    "dry_run": click.Option(["--dry-run"], is_flag=True, help="Say how many images would be scored and why, and stop."),
    "every": click.Option(
        ["--every"], metavar="DURATION", help="Do it again at this interval, such as 1h, until stopped."
    ),
}
# Help lists a command's own options, and these, before the rest.
_FIRST = ("dataset", "model", "submission", "architecture", "method", "out", "labels", "by")


def _choices(annotation: Any) -> Iterator[str]:
    for argument in get_args(annotation):
        yield from [argument] if get_origin(annotation) is Literal else _choices(argument)


def _option(name: str, field: FieldInfo) -> click.Option:
    flag, help_text = name.replace("_", "-"), field.description or ""
    if field.annotation is bool:
        return click.Option([f"--{flag}/--no-{flag}" if field.default else f"--{flag}"], is_flag=True, help=help_text)
    many = get_origin(field.annotation) is tuple
    default = ", ".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    remarks = ["required"] if field.is_required() else [f"default: {default}"] * (default not in (None, ""))
    remarks += ["repeatable"] * many
    return click.Option(
        [f"--{flag}"],
        multiple=True,
        metavar=field.title or "|".join(_choices(field.annotation)),
        help=help_text + (f" [{'; '.join(remarks)}]" if remarks else ""),
    )


def command(
    config: type[Options], action: Callable[..., None], argument: str | None = None, switches: Sequence[str] = ()
) -> click.Command:
    """`action` gets the config, and each of `switches` by name. The field `argument` is given without a flag."""
    fields = {name: field for name, field in config.model_fields.items() if field.description}
    order = [name for name in dict.fromkeys([*_FIRST, *config.__annotations__, *fields]) if name in fields]
    parameters: list[click.Parameter] = [_option(name, fields[name]) for name in order if name != argument]
    parameters += [_SWITCHES[name] for name in switches]
    parameters.append(click.Option(["--config"], metavar="FILE", help="Any of these options as YAML. Flags win."))
    summary = config.__doc__ or ""
    if argument:
        repeats = get_origin(fields[argument].annotation) is tuple
        parameters.append(click.Argument([argument], nargs=-1, metavar=f"{fields[argument].title}{'...' * repeats}"))
        summary += f"\n\n{fields[argument].title}: {fields[argument].description}"

    def callback(**given: Any) -> None:
        context, file = click.get_current_context(), given.pop("config")
        values = read_yaml(files.read_text(file), files.redacted(file)) if file else {}
        for name, value in given.items():
            if context.get_parameter_source(name) is ParameterSource.COMMANDLINE and value != ():
                single = isinstance(value, tuple) and get_origin(fields[name].annotation) is not tuple
                if single and len(value) > 1:
                    raise InputError(
                        f"{name.replace('_', '-')} takes one value, but got {', '.join(map(repr, value))}."
                    )
                values[name] = value[0] if single else value
        if argument and argument not in values and fields[argument].is_required():
            raise InputError(f"{fields[argument].title} is required. See --help.")
        chosen = {name: _SWITCHES[name].type(values.pop(name, None)) for name in switches}
        action(validated(config, values, file and f"{files.redacted(file)} or the flags"), **chosen)

    return click.Command(None, params=parameters, callback=callback, help=summary)
