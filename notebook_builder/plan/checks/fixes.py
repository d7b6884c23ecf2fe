"""Fixes that several checks offer."""

from ...recipe import OPTIONS, Fix


def set_to_default(key: str, by_name: bool = False) -> Fix:
    """`by_name` puts the option's label in the fix's, for a problem that involves several options."""
    option = OPTIONS[key]
    if by_name:
        label = f"Set {option.label} back to {str(option.default).lower()}"
    else:
        label = f"Set it to {', '.join(option.default) if option.kind is tuple else option.default}"
    return Fix(label, {key: option.default})
