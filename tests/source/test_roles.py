import json

import pytest

from ousast.source.index import Index
from ousast.workspace import find_target

BODY = "int {}(const char *text) {{ return text[0]; }}\n"
VIEW = "def view(name):\n    return name\n"


def taken_for_tests(user, files):
    index = Index(find_target(str(user.tree(files)), user.workspace))
    index.refresh()
    return {file.path for file in index.files() if file.test}


def test_c_that_the_product_needs_is_product_whatever_its_name(user):
    tests = {
        "examples/show.c": "int hook(void) { return 0; }\nint main(void) { return 0; }\n",
        "tests/helpers.c": BODY.format("malloc"),
        "tests/mock_port.c": BODY.format("port_write"),
        "tests/frame.h": "#if 1\n#include <cmocka.h>\n#endif\n",
        "tests/timing.c": '#include "frame.h"\n' + BODY.format("tick"),
        "checks.cpp": "#include <gtest/gtest.h>\nint helper() { return 1; }\n",
    }
    product = {
        "api.h": "int mix(const char *);\nint speed(const char *);\nint hook(void);\nint port_write(const char *);\n",
        "clock.h": "int tick(const char *);\n",
        "core.c": '#include "docs/page.h"\n#ifdef SELF_TEST\n#include <cmocka.h>\n#endif\n',
        "docs/page.h": "int page(const char *);\n",
        "docs/page.c": BODY.format("page"),
        "samples/mixer.c": BODY.format("mix"),
        "speed_test.c": BODY.format("speed"),
    }
    assert taken_for_tests(user, tests | product) == set(tests)


def test_python_that_is_imported_offered_or_inside_the_package_is_product(user):
    tests = {
        "docs/conf.py": VIEW,
        "examples/redis.py": VIEW,
        "tools/release.py": VIEW,
        "shop/tests/helpers.py": VIEW,
        "shop/cart_test.py": "def test_cart():\n    pass\n",
        "shop/demo_cases.py": "import pytest\n",
    }
    product = {
        "pyproject.toml": '[project.scripts]\nserve = "scripts.serve:main"\n',
        "scripts/serve.py": VIEW,
        "shop/__init__.py": "from tools.render import view\n",
        "shop/samples/views.py": VIEW,
        "shop/speed_test.py": "import redis\n",
        "tools/render.py": "from tools import fonts\n",
        "tools/fonts.py": VIEW,
    }
    assert taken_for_tests(user, tests | product) == set(tests)
    assert taken_for_tests(user, {"shop/__init__.py": ""}) == {*tests, "tools/render.py", "tools/fonts.py"}


@pytest.mark.parametrize(
    "files",
    [
        {"tools/server.py": VIEW},
        {"package.json": '{"bin": {"go": "./scripts/go.js"}}', "scripts/go.js": "run()\n", "index.js": ""},
        {"build/server.js": "run()\n", "lib/notes.txt": ""},
    ],
)
def test_the_only_code_and_what_a_package_offers_are_product(user, files):
    assert taken_for_tests(user, files) == set()
    indexed = {file["path"] for file in json.loads(user.run("ousast", "facts").stdout)["files"]}
    assert indexed == {path for path in files if path.endswith((".py", ".js"))}
