"""Makes every size a number, and folds all that is constant."""
