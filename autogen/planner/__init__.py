"""The race among algorithms, for each kind of group in a grid."""
