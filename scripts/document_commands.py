"""Write the reference pages of both commands from their help. `make docs` runs this."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import cast

import cyclopts
from cyclopts import App, Argument, Group

from agents.cli import app as stew_tetris
from regression.cli import app as stew_regression

INTRODUCTION = """\
<!-- scripts/document_commands.py writes this page from the command's help. -->

{summary} Each subcommand also prints its options with `--help`.
The exit status is 1 for bad input, 2 for bad usage and 130 after Ctrl-C."""
SHARED = ("Training", "Rules", "Key presses", "Running", "Reading a table")  # groups of options that are listed once


def subcommands(app: App, path: str) -> Iterator[tuple[str, App]]:
    for name in app:
        if name.startswith("-"):
            continue
        if app[name].default_command is None:
            yield from subcommands(app[name], f"{path} {name}")
        else:
            yield f"{path} {name}", app[name]


def escaped(text: str) -> str:
    """Help text on one line, with nothing outside its code spans that Markdown would read."""
    parts = re.split(r"(`[^`]*`)", " ".join(text.split()))
    parts[::2] = [re.sub(r"(?<![\w-])--[a-z][a-z-]*", r"`\g<0>`", part.replace("*", r"\*")) for part in parts[::2]]
    return "".join(parts).replace("|", r"\|")


def summary(command: App) -> str:
    return escaped(command.help.partition("\n\n")[0])


def link(text: str, heading: str) -> str:
    return f"[{text}](#{heading.lower().replace(' ', '-')})"


def row(argument: Argument) -> str:
    meaning, default = escaped(argument.parameter.help or ""), argument.field_info.default
    choices = argument.get_choices() or ()
    if any(choice not in re.findall(r"[\w-]+", meaning) for choice in choices):
        meaning += f" One of {', '.join(f'`{choice}`' for choice in choices)}."
    if argument.required:
        shown = "required"
    elif default is argument.field_info.empty or default is None or default is False or default == ():
        shown = ""
    else:
        shown = f"`{default}`"
    return f"| {' '.join(f'`{name}`' for name in argument.names)} | {shown} | {meaning} |"


def tables(path: str, command: App) -> dict[str, str]:
    """A command's options, by the title of their shared group. Its own have no title."""
    rows: dict[str, list[str]] = {}
    for argument in command.assemble_argument_collection(parse_docstring=True).filter_by(show=True):
        (group,) = cast(tuple[Group], argument.parameter.group)
        title = "Training" if " train " in path and group.name == "Parameters" else group.name
        title = title if title in SHARED else ""
        note = [escaped(group.help), ""] if title and group.help else []
        rows.setdefault(title, [*note, "| Option | Default | Meaning |", "|---|---|---|"]).append(row(argument))
    return {title: "\n".join(lines) for title, lines in rows.items()}


def page(app: App) -> str:
    name = app.name[0]
    commands = dict(subcommands(app, name))
    options = {path: tables(path, command) for path, command in commands.items()}
    uses = Counter(group for groups in options.values() for group in groups.items())
    # Where commands differ in a group, its commonest form is the shared one.
    shared = {title: table for (title, table), count in reversed(uses.most_common()) if title and count > 1}

    contents = [f"- {link(path.removeprefix(f'{name} '), path)}: {summary(commands[path])}" for path in commands]
    parts = [f"# The {name} command", INTRODUCTION.format(summary=app.help), "\n".join(contents)]
    for path, groups in options.items():
        linked = [title for title, table in groups.items() if shared.get(title) == table]
        parts += [f"## {path}", summary(commands[path])]
        parts += [table for title, table in groups.items() if title not in linked]
        if linked:
            parts.append(f"It also takes these shared options: {', '.join(link(title, title) for title in linked)}.")
    parts.append("## Shared options")
    parts += [f"### {title}\n\n{shared[title]}" for title in SHARED if title in shared]
    return "\n\n".join(parts) + "\n"


def main(*, out: Path = Path(__file__).parents[1] / "docs" / "reference") -> None:
    for app in (stew_tetris, stew_regression):
        file = out / f"{app.name[0]}.md"
        file.write_text(page(app), encoding="utf-8")
        print(f"Wrote {file}")


if __name__ == "__main__":
    cyclopts.run(main)
