"""A fabric program written as CSL for Cerebras SDK 2.10."""
