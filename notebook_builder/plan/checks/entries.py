"""Problems with one entry of an option that holds a mapping, each with the fix that suits it."""

import difflib
from collections.abc import Iterable, Iterator, Mapping

from ...catalog.trainer_fields import Field
from ...problems import error
from ...recipe import Fix, Problem, Recipe, RecipeError
from ...recipe.problems import quote


class Entries:
    def __init__(self, recipe: Recipe, key: str) -> None:
        self.recipe, self.key = recipe, key
        self.values = dict(recipe.get(key))

    def without(self, *names: str) -> dict[str, object]:
        return {name: value for name, value in self.values.items() if name not in names}

    def setting(self, name: str, value: object) -> Fix:
        return Fix(f"Set {name} to {value}", {self.key: self.values | {name: value}})

    def refuse(self, name: str, message: str, *fixes: Fix, code: str = "entry_conflict") -> Problem:
        return error(code, self.key, message, *fixes, Fix(f"Remove {name}", {self.key: self.without(name)}))

    def forbid(self, name: str, reason: str) -> Problem:
        return self.refuse(name, f"{name} cannot be set: {reason}.", code="forbidden_entry")

    def belongs_to(self, name: str, option: str) -> Problem:
        changes = {self.key: self.without(name), option: self.values[name]}
        message = f"{name} is set by the option {option}."
        try:
            self.recipe.override(changes)
        except RecipeError:
            return self.refuse(name, message, code="entry_has_option")
        return self.refuse(name, message, Fix(f"Move it to {option}", changes), code="entry_has_option")

    def unknown(self, name: str, message: str, known: Iterable[str]) -> Problem:
        for near in difflib.get_close_matches(name[:100], list(known), n=1, cutoff=0.75):
            fix = Fix(f"Use {near}", {self.key: {near: self.values[name]} | self.without(name)})
            return self.refuse(name, f"{message} Did you mean {near}?", fix, code="unknown_entry")
        return self.refuse(name, message, code="unknown_entry")

    def wrong_value(self, name: str, field: Field) -> Problem:
        message = f"{quote(self.values[name])} will not do for {name}: use {field.accepts}."
        return self.refuse(name, message, code="bad_entry_value")

    def against(self, fields: Mapping[str, Field], owner: str) -> Iterator[Problem]:
        for name, value in self.values.items():
            if name not in fields:
                yield self.unknown(name, f"{owner} takes {', '.join(fields)}, not {quote(name)}.", fields)
            elif not fields[name].takes(value):
                yield self.wrong_value(name, fields[name])
