"""Finds the rules of the catalogue."""

from functools import cache

from doctor.rules.errors import unknown_name
from doctor.rules.rule import DEFINED, Rule


@cache
def all_rules() -> tuple[Rule, ...]:
    import doctor.rules.catalogue  # noqa: F401

    return tuple(DEFINED)


def find_rule(name: str) -> Rule:
    by_name = {rule.name: rule for rule in all_rules()}
    if name not in by_name:
        raise unknown_name("rule", name, by_name)
    return by_name[name]
