import errno
import os
import subprocess
import sys

import numpy as np
import pytest
from malocate._atomic import replacing
from malocate.cli import main


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    (path := tmp_path / "fit").write_bytes(b"old")

    def write():
        with replacing(path) as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match=r"No space.*fit"):
        write()
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "npy", "mtx"])
def test_a_full_disk_is_one_line_that_names_the_cause(tmp_path, capsys, suffix):
    resource = pytest.importorskip("resource")
    np.save(source := tmp_path / "in.npy", np.random.default_rng(0).normal(size=(40, 40)))
    (path := tmp_path / f"out.{suffix}").write_bytes(b"old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        code = main(["complete", str(source), "--method", "fast", "-o", str(path)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, path.read_bytes(), len([*tmp_path.iterdir()])) == (1, b"old", 2)
    assert capsys.readouterr().err.endswith(f"{path}: {os.strerror(errno.EFBIG)}\n")


def test_links_and_permissions_survive(tmp_path):
    (path := tmp_path / "fit").touch(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    mode = path.stat().st_mode
    with replacing(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode) == (True, b"new", mode)


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="needs files without a name")
def test_a_killed_write_leaves_nothing_behind(tmp_path):
    (path := tmp_path / "fit").write_bytes(b"old")
    script = f"""
import os, pathlib
from malocate._atomic import replacing
with replacing(pathlib.Path({str(path)!r})) as file:
    file.write(bytes(100_000))
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
