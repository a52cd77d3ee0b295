"""Measures a revision, and hides how from the workflows."""
