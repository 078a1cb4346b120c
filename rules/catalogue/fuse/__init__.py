"""Takes out work that the model need not do."""
