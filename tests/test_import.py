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


def test_the_estimators_say_what_to_install_without_scikit_learn():
    process = run("import sys; sys.modules['sklearn'] = None; import malocate.sklearn")
    assert "malocate.sklearn needs scikit-learn" in process.stderr
