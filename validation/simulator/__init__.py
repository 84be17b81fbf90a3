"""The mesh simulator, its data, and the traces and pictures of a run."""
