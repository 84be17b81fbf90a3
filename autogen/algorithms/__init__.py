"""The algorithms: their table, the recipes that they give, and a module or folder for each."""
