import itertools
import subprocess
import sys


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def loaded_by(statement):
    process = run(f"{statement}; import sys; print(*sys.modules)")
    assert process.returncode == 0, process.stderr
    return {name.partition(".")[0] for name in process.stdout.split()}


def test_importing_loads_nothing_heavier_than_numpy():
    added = loaded_by("import malocate") - loaded_by("import numpy")
    # Python 3.15 leaves this module of its own out of the list.
    assert added - sys.stdlib_module_names - {"_missing_stdlib_info"} == {"malocate"}


def test_files_are_read_and_written_without_pandas(tmp_path):
    (tmp_path / "a.csv").write_text('id,x,y\n"a\nb",1,2\nc,3,\n\nd,5,6\n')
    names = [str(tmp_path / name) for name in ("a.csv", "b.parquet", "c.xlsx", "d.csv")]
    commands = [["complete", source, "-o", target] for source, target in itertools.pairwise(names)]
    statement = f"from malocate.cli import main; assert not any(map(main, {commands}))"
    assert "pandas" not in loaded_by(statement)


def test_the_estimators_say_what_to_install_without_scikit_learn():
    process = run("import sys; sys.modules['sklearn'] = None; import malocate.sklearn")
    assert "malocate.sklearn needs scikit-learn" in process.stderr
