import re
from graphlib import TopologicalSorter

from voxlib.cache.code import MODULES, find_imports

# Imports inside functions count too, as do lazy ones.
IMPORTS = {module: find_imports(module) & MODULES.keys() for module in MODULES}


def test_imports_follow_the_documented_layer_order(root):
    page = (root / "docs/architecture.md").read_text("utf-8")
    order = re.findall(r"\w+", " ".join(re.findall(r"^\| (`[a-z`, ]+`) \|", page, re.M)))

    def get_level(module):
        return order.index(module.split(".")[1])

    violations = [
        (module, imported)
        for module in IMPORTS.keys() - {"voxlib", "voxlib.__main__"}
        for imported in IMPORTS[module] - {"voxlib"}
        if get_level(imported) > get_level(module)
    ]
    assert not violations


def test_imports_have_no_cycle():
    TopologicalSorter(IMPORTS).prepare()  # its CycleError names the files
