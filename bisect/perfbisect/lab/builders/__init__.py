"""Source to programs. A new build system is one `Builder` in a file of its own in `systems`."""

from perfbisect.lab.builders.builds import Archive, Build, Builds, Program, Wanted
from perfbisect.lab.builders.roles import QUANTIZE, NoProgram, Role

__all__ = ["QUANTIZE", "Archive", "Build", "Builds", "NoProgram", "Program", "Role", "Wanted"]
