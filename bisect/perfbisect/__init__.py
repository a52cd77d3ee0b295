"""Find the commit that made a program slower."""
