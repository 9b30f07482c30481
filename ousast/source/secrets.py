"""Which files of a tree may hold secrets."""

import re

SECRET = (
    r"(^|/)(\.env(\..*)?|.*\.env|\.envrc|\.(netrc|npmrc|pypirc|pgpass|htpasswd|git-credentials)"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|.*\.(pem|key|p12|pfx|jks|keystore|ppk|tfvars)"
    r"|(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?|\.(git|ssh|aws|gnupg)/.*)$"
)
"""In any case of letters. A bundle gives it to `find`, so it keeps to what POSIX knows."""


def is_secret(path: str) -> bool:
    return re.search(SECRET, path, re.IGNORECASE) is not None
