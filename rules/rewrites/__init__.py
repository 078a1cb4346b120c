"""Formulas and treatments that several rules share. There is no rule here."""
