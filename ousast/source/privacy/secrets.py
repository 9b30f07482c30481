"""Recognises secrets, by a file's name and in its content, and masks them.

In content, it finds private keys, access tokens of well-known formats, and the values of settings with names such as
`password`. The `peek` and `search` commands must start fast, so a pattern is compiled only once its fixed text has been
found in the content.
"""

import os
import re
from collections.abc import Iterable

from ousast.source import tree

REDACTED = b"REDACTED"
"""The text that replaces a secret. It keeps the syntax valid in a string, as a name, or as an unquoted value."""

_SETTINGS = "json|ya?ml|toml|ini|cfg|cnf|conf|config|properties|xml|plist|txt|csv"
_SECRET_WORD = "credentials?|secrets?|passwords|service[_-]?account"

# A reproducer gives this pattern to `find`, so it uses only POSIX syntax. It is matched without regard to case.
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

# Code that parses keys contains the marker too, so the marker counts only if key material follows it.
_PRIVATE_KEY = rb"(?s)-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY( BLOCK)?-----.{0,300}?[A-Za-z0-9][A-Za-z0-9+/]{31}"
_KEY_BLOCK = _PRIVATE_KEY + rb".*?(?:-----END|\Z)"
_KEY_MATERIAL = rb"(?<!\\)[A-Za-z0-9+/]{16,}"
_TOKENS = {
    b"AKIA": rb"[A-Z0-9]{16}\b",  # AWS
    b"ASIA": rb"[A-Z0-9]{16}\b",
    **dict.fromkeys((b"ghp_", b"gho_", b"ghu_", b"ghs_", b"ghr_"), rb"[A-Za-z0-9]{30,}"),  # GitHub
    b"github_pat_": rb"\w{22,}",
    b"glpat-": rb"[\w-]{20,}",  # GitLab
    b"xox": rb"[abeprs]-[\w-]{20,}",  # Slack
    b"hooks.slack.com/services/": rb"T\w+/B\w+/\w{20,}",
    b"sk-": rb"(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{32,})",  # Model providers
    **dict.fromkeys((b"sk_live_", b"rk_live_", b"whsec_"), rb"[A-Za-z0-9]{16,}"),  # Stripe
    b"AIza": rb"[\w-]{35}(?![\w+/-])",  # Google
    b"GOCSPX-": rb"[\w-]{28,}",
    b"npm_": rb"[A-Za-z0-9]{36,}",
    b"pypi-AgE": rb"[\w-]{50,}",
    b"hf_": rb"[A-Za-z0-9]{34,}",  # Hugging Face
    b"SG.": rb"[\w-]{22}\.[\w-]{43}",  # SendGrid
    b"hvs.": rb"[\w-]{24,}",  # Vault
    b"AGE-SECRET-KEY-1": rb"[A-Z0-9]{58}",
    b"Private-Lines: ": rb"\d+\s+[A-Za-z0-9+/]{32,}",  # PuTTY
    b"LS0tLS1CRUdJTi": rb"[A-Za-z0-9]{0,24}(?:UFJJVkFUR|BSSVZBVE|QUklWQVRF)[A-Za-z0-9+/]{64,}",  # A PEM key in base64
}
# JSON web tokens are as often examples as secrets, so they are masked, but do not make the whole file secret.
_SIGNED_CLAIMS = rb"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}"
# A template or a regular expression for such a URL holds no password.
_PASSWORD_IN_URL = rb"(://[^\s/:@\"'(\[\\]{0,100}:)(?![$%{<(\[\\]|#\{)([^\s/@\"']{5,200})(?=@)"

_HINTS = (b"pass", b"pwd", b"secret", b"token", b"key", b"credential", b"auth", b"salt", b"dsn")
_SETTING = (
    rb"(?i)(?P<define>#[ \t]*define[ \t]+)?\b(?P<name>[\w.-]{0,60}?(?:%b)[\w.-]{0,40})"
    rb"(?(define)[ \t]+|\\?[\"']?\]?(?:[ \t]*(?:[:?+]?=>?|:|(?<=[\"']),)[ \t]*|>))"
    rb"(?:&\w+[ \t]+)?"  # A YAML anchor
    rb"(?:[bru]?(?!\"\"|'')(?:\\?[\"']){1,2}(?P<quoted>[^\"'\\\n]+)|(?P<bare>[^\s\"'\\<,;]+(?<![)}\]])))"
) % b"|".join(_HINTS)
_SURELY_SECRET = (
    r"(?i)(passw(or)?d|passphrase|secret|credential|(api|access|auth|private|license|master)[_.-]?(key|token))"
    r"(?!.*(file|path|dir|url|len|length|size|name|type|field|header)$)"
)
_PERHAPS_SECRET = r"(?i)(pass|pwd|token|key|auth|salt|dsn)$"
_NO_SECRET = r"(?is).{0,3}|true|false|null|none|[\d.]{1,5}|0x[\da-f]{1,4}|[$%{<(\[=].*"
_VERSION_OR_FILE = r"[\^~]?\d{1,3}(\.\d{1,3}){1,2}|\.\.?/.*|[\w/-]+\.(o|[ch](pp)?|cc)"
_SCRIPT = rb"#!.*\b(python|node|ruby|perl|php|lua)"
_SHORTEST_OPAQUE = 8


def holds_settings(path: str) -> bool:
    """Return whether the file is of a kind in which `name = value` is a setting, with or without quotes."""
    if tree.is_code(path):
        return False
    suffix = os.path.splitext(path)[1]
    return re.fullmatch(rf"(?i)|\.({_SETTINGS}|sh|mk|cmake|local|log|md)", suffix) is not None


def is_secret(path: str) -> bool:
    """Return whether the path is named like a file of secrets. `secrets.py` and `credentials/Makefile` do not count."""
    if tree.is_code(path) and "/." not in f"/{path}":
        return False
    return re.search(SECRET, path, re.IGNORECASE | re.DOTALL) is not None and not tree.is_build_file(path)


def holds_private_key(content: bytes) -> bool:
    return b"PRIVATE KEY" in content and re.search(_PRIVATE_KEY, content) is not None


def holds_token(content: bytes) -> bool:
    return any(re.search(pattern, content) for pattern in _token_patterns(content))


def is_opaque(word: str) -> bool:
    """Return whether the word is long and mixes letters and digits, as a generated password or key does."""
    return len(word) >= _SHORTEST_OPAQUE and any(map(str.isdigit, word)) and any(map(str.isalpha, word))


def is_secret_setting(name: str, value: str) -> bool:
    if re.fullmatch(_NO_SECRET, value) or re.fullmatch(_VERSION_OR_FILE, value) or value.lower() in name.lower():
        return False
    if re.search(_SURELY_SECRET, name):
        return True
    # A lexer has tokens and a table has keys, so such a name counts only in capitals or with a generated value.
    is_variable = name.isupper() and len(value) >= _SHORTEST_OPAQUE
    return bool(re.search(_PERHAPS_SECRET, name)) and not value.startswith("/") and (is_variable or is_opaque(value))


def masked(path: str, content: bytes, *, ignored: bool = False) -> bytes:
    """Return a file's content, or some of its lines, with each secret replaced. No line is added or lost.

    In source code, `password = "admin"` is masked only if git ignores the file. Otherwise it stays, since it may be the
    very flaw that the audit should find.
    """
    content = without_keys_and_tokens(content)
    if holds_settings(path):
        is_script = content.startswith(b"#!") and re.match(_SCRIPT, content) is not None
        return _without_settings(content, quoted_only=is_script)
    return _without_settings(content, quoted_only=True) if ignored else content


def masked_code(text: str) -> str:
    """Return code with its secrets masked. Unlike `masked`, this always masks the value in `password = "admin"`."""
    return os.fsdecode(_without_settings(without_keys_and_tokens(os.fsencode(text)), quoted_only=True))


def redact(text: str, values: Iterable[str] = ()) -> str:
    """Return a job's output with each of `values`, and anything else that looks like a secret, replaced by REDACTED."""
    content = without_keys_and_tokens(os.fsencode(without_values(text, values)))
    return os.fsdecode(_without_settings(content, quoted_only=False))


def without_values(text: str, values: Iterable[str]) -> str:
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, REDACTED.decode())
    return text


def passwords_in(url: str) -> list[str]:
    return [os.fsdecode(password) for _, password in re.findall(_PASSWORD_IN_URL, os.fsencode(url))]


def _token_patterns(content: bytes) -> list[bytes]:
    # Each pattern starts with its literal and looks back from there, which is many times faster.
    present = ((re.escape(start), rest) for start, rest in _TOKENS.items() if start in content)
    return [rb"%b(?<![A-Za-z0-9+]%b)%b" % (start, start, rest) for start, rest in present]


def without_keys_and_tokens(content: bytes) -> bytes:
    if holds_private_key(content):
        content = re.sub(_KEY_BLOCK, lambda block: re.sub(_KEY_MATERIAL, REDACTED, block[0]), content)
    for pattern in (*_token_patterns(content), *([_SIGNED_CLAIMS] if b".eyJ" in content else [])):
        content = re.sub(pattern, lambda token: REDACTED + b"\n" * token[0].count(b"\n"), content)
    if b"://" in content and b"@" in content:
        content = re.sub(_PASSWORD_IN_URL, rb"\1" + REDACTED, content)
    return content


def _without_settings(content: bytes, *, quoted_only: bool) -> bytes:
    def replace(setting: re.Match[bytes]) -> bytes:
        part = "quoted" if setting["quoted"] or quoted_only else "bare"
        if setting[part] and is_secret_setting(os.fsdecode(setting["name"]), os.fsdecode(setting[part])):
            # JSON and TOML have no bare words, so a number stays a number.
            is_number = part == "bare" and setting[part].isdigit()
            return setting[0].removesuffix(setting[part]) + (b"1" * len(setting[part]) if is_number else REDACTED)
        return setting[0]

    def has_hint(text: bytes) -> bool:
        return any(map(text.lower().__contains__, _HINTS))

    if not has_hint(content):
        return content
    return b"\n".join(re.sub(_SETTING, replace, line) if has_hint(line) else line for line in content.split(b"\n"))
