"""Python starts warm on an image, and goes as it does when it starts cold there."""

import runpy

from support.product import PROJECT
from support.warm import compare, preload, run, warm

python_root_fill = runpy.run_path(str(PROJECT / "tests/bench/python_root.py"))["python_root_fill"]

LOOK = """
import os, sys
print(sorted(os.environ.items()), os.getuid(), sys.path, sorted(sys.modules), os.listdir('/dev/fd'))
print(os.path.exists('/mark'), shipped.VALUE, hasattr(shipped, 'mark'))
shipped.mark = open('/mark', 'w')
"""


def test_an_images_python_and_modules_start_warm(account_site):
    root = account_site.home / "root"
    python_root_fill(root)
    (next(root.glob("usr/lib/python3.*")) / "shipped.py").write_text("VALUE = 1")
    account_site.add("python", root)
    account_site.serve()
    caller = account_site.caller()

    preload(caller, "import shipped", "shipped", image="python")
    for _ in range(2):
        assert compare(caller, "import shipped" + LOOK, image="python").stdout.endswith(
            "False 1 False\n")
    own = [{"path": "shipped.py", "content": "VALUE = 2"}]
    assert run(caller, "import shipped" + LOOK, image="python", files=own).stdout.endswith(
        "False 2 False\n")
    account_site.clear()


def test_hidden_tests_start_warm_on_an_image_with_its_own_folder_and_path(site):
    python_root_fill(site.home / "root")
    site.add("base", site.home / "root")
    site.serve()
    site.write("context/Dockerfile", "FROM base\nWORKDIR /app\nENV PYTHONPATH=/opt\n")
    site.output("image", "build", "python", site.home / "context")

    fields = {"image": "python", "stdin": "", "test_code": "assert f() == 1"}
    verdicts = [warm(site.caller(), f"def f(): return {n}", **fields).verdict for n in (1, 2)]
    assert verdicts == ["ok", "wrong_answer"]
    site.clear()
