"""Finds the columns that LightGBM's file parameters name.

A column is `name:NAME` or a number. Only the label's own number counts the label's column.
"""

from gpu_gbm import log
from gpu_gbm.data.files.features import FIELD_PARAMETERS, Settings
from gpu_gbm.data.files.table import FileTable
from gpu_gbm.errors import InputError

BY_NAME = "name:"


def label_position(file_table: FileTable, settings: Settings) -> int:
    return _position(file_table, "label_column", settings.get("label_column") or "0", None)


def position_for(file_table: FileTable, settings: Settings, parameter: str) -> int | None:
    """Of the `weight_column` or the `group_column`."""
    choice = settings.get(parameter)
    return (
        _position(file_table, parameter, choice, label_position(file_table, settings))
        if choice
        else None
    )


def ignored_positions(file_table: FileTable, settings: Settings) -> set[int]:
    """The columns, beside the label, that a model must not learn from."""
    label = label_position(file_table, settings)
    listed = settings.get("ignore_column", "")
    prefix = BY_NAME if listed.startswith(BY_NAME) else ""
    choices = filter(None, map(str.strip, listed.removeprefix(prefix).split(",")))
    ignored = {_position(file_table, "ignore_column", prefix + choice, label) for choice in choices}
    for parameter in FIELD_PARAMETERS:
        if (position := position_for(file_table, settings, parameter)) is not None:
            ignored.add(position)
    for position, name in enumerate(file_table.names or ()):
        if not name and position != label and position not in ignored:  # often a row number
            log.warning(f"{file_table.path}: left out column {position}, which has no name.")
            ignored.add(position)
    return ignored


def _position(file_table: FileTable, parameter: str, choice: str, label: int | None) -> int:
    if choice.startswith(BY_NAME):
        position = file_table.find(choice.removeprefix(BY_NAME))
        if position == label:
            raise InputError(f"{parameter}={choice} names the label's column.")
        return position
    if not choice.isdecimal():
        raise InputError(f"{parameter} takes a number, or a name as {BY_NAME}{choice}.")
    skipped = {label, *file_table.index}
    allowed = [position for position in range(file_table.width) if position not in skipped]
    if int(choice) >= len(allowed):
        raise InputError(
            f"{parameter} has {choice}, but in {file_table.path} it may be 0 to {len(allowed) - 1}."
        )
    return allowed[int(choice)]
