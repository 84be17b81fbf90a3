"""The mesh, run word by word. `simulate` proves plans on it, and the planner times some."""
