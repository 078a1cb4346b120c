"""Finds rules: those of the catalogue, and the user's own, which are tried first."""

from collections.abc import Sequence
from functools import cache
from importlib import import_module

from doctor.rules import catalogue
from doctor.rules.engine.rule import Phase, Rule
from doctor.rules.errors import unknown_name


def rules_in(module: object) -> list[Rule]:
    return [item for item in getattr(module, "__dict__", {}).values() if isinstance(item, Rule)]


@cache
def _built_in() -> tuple[Rule, ...]:
    phases: dict[Rule, Phase] = {}
    for folder, files in catalogue.ORDER.items():
        for file in files.split():
            for rule in rules_in(import_module(f"{catalogue.__name__}.{folder}.{file}")):
                rule.phase = phases.setdefault(rule, Phase[folder.upper()])
    return tuple(phases)


def all_rules(outside: Sequence[Rule] = ()) -> tuple[Rule, ...]:
    return (*outside, *_built_in())


def find_rule(name: str, outside: Sequence[Rule] = ()) -> Rule:
    by_name = {rule.name: rule for rule in all_rules(outside)}
    if name not in by_name:
        raise unknown_name("rule", name, by_name)
    return by_name[name]
