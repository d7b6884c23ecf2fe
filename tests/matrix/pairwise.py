"""Seeded cases in which every two values of different dimensions meet."""

import itertools
import random


def pairs_of(case):
    return {frozenset(pair) for pair in itertools.combinations(case.items(), 2)}


def all_pairs(dimensions):
    values = [(name, value) for name in dimensions for value in dimensions[name]]
    return [pair for pair in itertools.combinations(values, 2) if pair[0][0] != pair[1][0]]


def cover(dimensions, is_refused, seed, first=()):
    """The accepted cases, and one refused case for each pair that no accepted case can hold.

    A refused case covers only its own pair, so refusing never stands in for running. `is_refused` also takes
    part of a case. The dimensions in `first` are those that most refusals turn on, and are chosen first.
    """
    generator = random.Random(seed)
    waiting = all_pairs(dimensions)
    generator.shuffle(waiting)
    waiting.sort(key=lambda pair: -len(dimensions[pair[0][0]]) * len(dimensions[pair[1][0]]))
    unmet = set(map(frozenset, waiting))

    def complete(case, names):
        if is_refused(case):
            return None
        if not names:
            return case
        name, *rest = names
        values = generator.sample(list(dimensions[name]), len(dimensions[name]))
        values.sort(
            key=lambda value: -sum(frozenset({(name, value), item}) in unmet for item in case.items())
        )
        return next(filter(None, (complete(case | {name: value}, rest) for value in values)), None)

    accepted, refused = [], []
    for pair in waiting:
        if frozenset(pair) in unmet:
            names = [name for name in dict.fromkeys([*first, *dimensions]) if name not in dict(pair)]
            if case := complete(dict(pair), names):
                accepted.append({name: case[name] for name in dimensions})
                unmet -= pairs_of(case)
            else:
                refused.append(dict(pair))
    return accepted, refused
