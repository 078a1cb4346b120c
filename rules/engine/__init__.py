"""What a rule is, and how rules are applied and recorded. It knows no particular rule."""
