"""From a recipe to a program: copies on every line, routes, and the resources that they take."""
