"""Numbers and users' text, as the pictures show them."""

import re

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f]")
_LINE = re.compile(r".{1,36}$|.{12,35}[ _./-]|.{36}", re.MULTILINE)  # ends at a joint if it can
_MOST_LINES = 4


def number(value: float, precision: int | None) -> str:
    """With `precision` decimals, or that many digits if decimals would hide it or run long."""
    if precision is None:
        return str(value)
    if value and not 10**-precision <= abs(value) < 1e15:
        return f"{value:.{max(precision, 1)}g}"
    return f"{value:.{precision}f}"


def wrapped(text: str) -> str:
    """In a few short lines, without its middle if need be. Control characters show as escapes."""
    visible = _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
    lines = [line.rstrip(" ") for line in _LINE.findall(visible)]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 2 :] = [lines[_MOST_LINES - 2] + " …", lines[-1]]
    return "\n".join(lines)


def literal(text: str) -> str:
    """For matplotlib, which reads what lies between dollar signs as a formula."""
    return text.replace("$", r"\$")
