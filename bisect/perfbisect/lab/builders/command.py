"""The user's own --build command, or no build at all."""

from collections.abc import Collection, Mapping
from pathlib import Path

from perfbisect.lab.builders.base import Builder, Tree


class UserCommand(Builder):
    """The workspace's only flag is the command. With none, the checkout is used as it is."""

    name = "command"
    needs_compiler = False
    needs_git = True

    @classmethod
    def detects(cls, tree: Tree) -> bool:
        return True

    def configure(self) -> Mapping[str, Path]:
        return self.workspace.new_programs(self.workspace.flags[0]) if self.workspace.flags else {}

    def compile(self, programs: Collection[str]) -> None:
        """The command built everything."""

    def seal(self, programs: Collection[Path]) -> None:
        """Nothing is known about what the command's products read."""
