"""Finds the rules of the catalogue."""

from functools import cache
from importlib import import_module

from doctor.rules import catalogue
from doctor.rules.engine.rule import Rule
from doctor.rules.errors import unknown_name


@cache
def all_rules() -> tuple[Rule, ...]:
    files = [
        f"{phase}.{name}" for phase, names in catalogue.ORDER.items() for name in names.split()
    ]
    modules = (import_module(f"{catalogue.__name__}.{file}") for file in files)
    found = (item for module in modules for item in vars(module).values())
    return tuple(dict.fromkeys(item for item in found if isinstance(item, Rule)))


def find_rule(name: str) -> Rule:
    by_name = {rule.name: rule for rule in all_rules()}
    if name not in by_name:
        raise unknown_name("rule", name, by_name)
    return by_name[name]
