"""What a file's name says: that it is code, that it holds settings, or that it holds secrets."""

import os
import re

from ousast.source import tree

_SETTINGS = "json|ya?ml|toml|ini|cfg|cnf|conf|config|properties|xml|plist|txt|csv"
_SECRET_WORD = "credentials?|secrets?|passwords|service[_-]?account"

# A bundle gives the next two patterns to `find`, so they keep to what POSIX knows. Both ignore case.
SECRET = (
    r"(^|/)(\.env(rc)?([._~-][^/]*)?|[^/]*\.env|\.dev\.vars(\.[^/]*)?|[._]netrc|kubeconfig|\.docker/config\.json"
    r"|\.(npmrc|pypirc|pgpass|htpasswd|git-credentials|s3cfg|boto|dockercfg|my\.cnf|vault[_-][^/]*|[a-z]*_history)"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?"
    r"|[^/]*\.(pem|key|p8|p12|pfx|jks|keystore|ppk|kdbx|keytab|ovpn|tfvars(\.json)?|tfstate|secrets?)"
    rf"|\.?(credentials|secrets?)|([^/]*[._-])?({_SECRET_WORD})([._-][^/]*)?\.({_SETTINGS})"
    rf"|([^/]*[._-])?password\.({_SETTINGS})"
    rf"|\.?(credentials|secrets?)/(.*/)?([^/.]+|[^/]*\.({_SETTINGS}))"
    r"|\.(git|ssh|aws|azure|gnupg|kube)/.*)(~|\.(bak|backup|old|orig|save))?$"
)
BUILD_FILE = (
    r"(^|/)((gnu)?makefile(\.(am|in))?|configure(\.ac)?|cmakelists\.txt|meson\.build|[^/]*\.(mk|cmake|gradle)"
    r"|(package|tsconfig)\.json|(cargo|pyproject)\.toml|setup\.cfg|pom\.xml)$"
)

_CODE = (
    *tree.C_FAMILY,
    *(".py", ".pyi", ".pyx", ".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".vue", ".go", ".rs"),
    *(".java", ".kt", ".kts", ".scala", ".cs", ".rb", ".php", ".pl", ".pm", ".lua", ".swift", ".m", ".mm", ".s", ".S"),
)


def is_code(path: str) -> bool:
    return path.endswith(_CODE)


def is_build_file(path: str) -> bool:
    return re.search(BUILD_FILE, path, re.IGNORECASE) is not None


def holds_settings(path: str) -> bool:
    """Return whether the file is of a kind in which `name = value` is a setting, with or without quotes."""
    if is_code(path):
        return False
    suffix = os.path.splitext(path)[1]
    return re.fullmatch(rf"(?i)|\.({_SETTINGS}|sh|mk|cmake|local|log|md)", suffix) is not None


def is_secret(path: str) -> bool:
    """Return whether the name marks the file as a secret. `secrets.py` and `credentials/Makefile` are not."""
    if is_code(path) and "/." not in f"/{path}":
        return False
    return re.search(SECRET, path, re.IGNORECASE | re.DOTALL) is not None and not is_build_file(path)
