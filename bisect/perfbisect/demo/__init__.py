"""A generated history of the bundled engine, with two real slowdowns in it."""

from perfbisect.demo.project import demo_project

__all__ = ["demo_project"]
