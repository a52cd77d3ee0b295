import os
import subprocess
import sys

import pytest

from perfbisect.lab.builders import object_cache

SOURCE = '#include <stdio.h>\n#include "value.h"\nint main(void) { return printf("%s %d", __FILE__, VALUE) < 0; }\n'


@pytest.fixture
def build(tmp_path):
    """Builds in a new folder each time. Returns what the program prints, and whether the compiler had to compile."""
    compiler, calls = tmp_path / "counting-cc", tmp_path / "calls"
    compiler.write_text(f'#!/bin/sh\necho "$*" >> "{calls}"\nexec cc "$@"\n')
    compiler.chmod(0o755)
    folders = (tmp_path / f"revision {number}" for number in range(9))

    def build(header, *flags):
        folder = next(folders)
        folder.mkdir()
        (folder / "main.c").write_text(SOURCE)
        (folder / "value.h").write_text(header)
        calls.write_text("")
        env = {
            object_cache.SOURCE: folder,
            object_cache.INPUTS: folder / "inputs",
            object_cache.OBJECTS: tmp_path / "o",
        }
        command = [sys.executable, object_cache.__file__, compiler, *flags, "-c", folder / "main.c", "-o", "main.o"]
        subprocess.run(command, cwd=folder, env=os.environ | env, check=True)
        subprocess.run(["cc", "main.o"], cwd=folder, check=True)
        build.folder = folder
        return subprocess.check_output([folder / "a.out"], text=True), " -c " in calls.read_text()

    return build


def test_an_object_is_reused_only_for_the_same_code_and_flags(build):
    assert build("#define VALUE 1") == ("./main.c 1", True)
    assert build("/* a comment */\n\n#define VALUE 1") == ("./main.c 1", False)
    assert build("#define VALUE 2") == ("./main.c 2", True)
    assert build("#define VALUE 1", "-O2") == ("./main.c 1", True)
    assert build("#define VALUE 1") == ("./main.c 1", False)


def test_with_debugging_information_lines_matter(build):
    assert build("#define VALUE 1\nint unused;", "-g")[1]
    assert not build("#define VALUE 1\nint unused;", "-g")[1]
    assert build("#define VALUE 1\n\nint unused;", "-g")[1]


def test_a_reused_object_still_gives_its_dependencies(build):
    build("#define VALUE 1", "-MMD", "-Winvalid-pch")  # Meson always passes the second
    assert not build("#define VALUE 1", "-MMD", "-Winvalid-pch")[1]
    assert (build.folder / "main.d").read_text().startswith("main.o:")
    assert str(build.folder / "value.h") in (build.folder / "inputs").read_text().splitlines()


def test_code_that_reads_files_in_the_assembler_is_never_reused(build):
    header = '#define VALUE 1\n__asm__(".data\\n.incbin \\"main.c\\"\\n.text");'
    assert build(header)[1]
    assert build(header)[1]
