"""A tree with one bug in each of C, Python and Go. Its Go module lies below the root."""

import json
import signal

MIXED = {
    "tag.h": "#include <stddef.h>\nint tag_parse(const unsigned char *data, size_t size);\n",
    "tag.c": """\
#include "tag.h"

int tag_parse(const unsigned char *data, size_t size) {
    static const int widths[4] = {1, 2, 4, 8};
    if (size < 2 || data[0] != 'T')
        return -1;
    return widths[data[1] & 7];
}
""",
    "pyproject.toml": '[project]\nname = "shipping"\n',
    "shipping/__init__.py": 'import os\n\n\ndef print_label(name):\n    os.system("echo " + name)\n',
    "service/go.mod": "module example.org/service\n\ngo 1.18\n",
    "service/wire/wire.go": """\
package wire

func Kind(data []byte) byte {
	if len(data) == 0 {
		return 0
	}
	return data[data[0]]
}
""",
}
BUGS = {"tag.c", "shipping/__init__.py", "service/wire/wire.go"}


def audit_until_all_are_found(user, *options):
    """Return the audit's JSON, once each language has its finding."""

    def is_filed(file):
        return any(file in report.read_text() for report in user.workspace.glob("output/*/findings/*/report.md"))

    with user.start("audit", "--target", user.tree(MIXED), *options, "--json") as audit:
        user.wait_for(lambda: audit.poll() is not None or all(map(is_filed, BUGS)))
        audit.send_signal(signal.SIGINT)
        said, complaints = audit.communicate(timeout=60)
    assert audit.returncode == 130, complaints
    return json.loads(said)
