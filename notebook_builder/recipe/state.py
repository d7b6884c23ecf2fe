"""What a user has chosen: a goal, a method, and the values that they set."""

from collections.abc import Collection, Mapping
from typing import Self

from pydantic import BaseModel, ConfigDict

from .documents import Origin
from .goals import DEFAULT_METHOD, NO_GOAL, method_of, read_goal, with_goal
from .presets import PRESETS
from .recipe import Recipe, parse_recipe
from .schema import OPTIONS, defaults_for, suits
from .spelling import take_branches


class State(BaseModel):
    """Its methods return changed copies. Values stand as they were typed, so some may be invalid."""

    model_config = ConfigDict(frozen=True)

    goal: str = NO_GOAL
    method: str = DEFAULT_METHOD
    holds_method: bool = False  # The user named the goal's own method, which the data might have replaced.
    values: Mapping[str, object] = {}
    # What an opened recipe had from its goal, where that goal gives another value today.
    inherited: Mapping[str, object] = {}

    @property
    def method_is_open(self) -> bool:
        """Whether the data may choose another in place of the goal's own."""
        return _may_switch(self.goal, self.method) and not self.holds_method

    def with_goal(self, goal: str) -> Self:
        goal = read_goal(goal)
        method = self.method if goal == NO_GOAL else method_of(goal)
        return self.model_copy(
            update={"goal": goal, "method": method, "holds_method": False, "inherited": {}}
        )

    def with_values(self, changes: Mapping[str, object]) -> Self:
        """`changes` may name the goal and the method, too."""
        state, values = self, dict(changes)
        if "goal" in values:
            state = state.with_goal(read_goal(values.pop("goal")))
        if "method" in values:
            named = values.pop("method")
            method = str(named or method_of(state.goal)).strip().lower()
            if method != state.method:
                state = state.model_copy(update={"method": method, "inherited": {}})
            state = state.model_copy(update={"holds_method": bool(named) and _may_switch(state.goal, method)})
        return state.without(values).model_copy(update={"values": {**state.values, **values}})

    def without(self, keys: Collection[str]) -> Self:
        """Leaves these options to the goal and the method again."""
        layers = {"values": self.values, "inherited": self.inherited}
        kept = {name: {k: v for k, v in layer.items() if k not in keys} for name, layer in layers.items()}
        return self.model_copy(update=kept)

    def inheriting(self, stored: Mapping[str, object]) -> Self:
        """Keeps each stored value that the user did not set, where the goal and the method give another today."""
        today = self.resolved()
        inherited = {
            key: value
            for key, value in stored.items()
            if key not in self.values and suits(key, self.method) and value != today[key]
        }
        return self.model_copy(update={"inherited": inherited | dict(self.inherited)})

    def document(self) -> dict[str, object]:
        """As `parse_recipe` takes it. Values for another method stay in the state, and out of the recipe."""
        own = {**self.inherited, **self.values}
        methods = [*PRESETS[self.goal].other_methods] if self.method_is_open else [self.method]
        in_use = {
            key: value
            for key, value in own.items()
            if any(suits(key, method) for method in methods) and _says(key, value)
        }
        return {**self.heading(), **in_use}

    def heading(self) -> dict[str, object]:
        """The goal, and the method unless naming it would keep the data from choosing."""
        return {"goal": self.goal} if self.method_is_open else {"goal": self.goal, "method": self.method}

    def recipe(self) -> Recipe:
        """Raises RecipeError."""
        return parse_recipe(self.document())[0]

    def resolved(self) -> dict[str, object]:
        """Every option's value, whether or not they make a valid recipe."""
        document = self.document()
        del document["goal"]
        values = defaults_for(self.method) | with_goal(self.goal, document) | dict(self.values)
        if values["model.revision"] == "":  # The user is about to type another.
            return values
        return take_branches(values)[0]

    def origin(self) -> Origin:
        in_use = self.values.keys() & self.document().keys()
        return Origin(goal=self.goal, set=[key for key in OPTIONS if key in in_use])


def _may_switch(goal: str, method: str) -> bool:
    return goal in PRESETS and method == method_of(goal) and method in PRESETS[goal].other_methods


def _says(key: str, value: object) -> bool:
    """An emptied box for a number says nothing, whereas an emptied text is a choice."""
    is_number = key in OPTIONS and OPTIONS[key].kind in (int, float)
    return value is not None and not (is_number and str(value).strip() == "")
