# environment.sh sources this file in a subshell. It makes .venv from requirements.txt, and installs the system packages.

fail() {
    echo "ousast: $*"
    exit 3
}

find_python() {
    for base in python3 python3.14 python3.13 python3.12 python3.11 python; do
        "$base" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    fail "Python 3.11 or later is needed, and none is on the PATH. Install one and try again."
}

make_environment() {
    find_python
    "$base" -I -c 'import ensurepip, venv' 2>/dev/null ||
        fail "$base lacks its venv module. On Debian and Ubuntu, run: sudo apt-get install $base-venv"
    echo "Making a virtual environment in $checkout/.venv. This happens once."
    rm -rf .venv && "$base" -I -m venv .venv || fail "The virtual environment could not be made."
    # Python 3.11 adds setuptools, whose .pth file would run at every start.
    pip uninstall --yes --quiet setuptools 2>/dev/null
    for packages in .venv/lib/python*/site-packages; do
        printf '%s\n' "$checkout" >"$packages/ousast.pth"
    done
}

pip() {
    "$python" -I -m pip --disable-pip-version-check --no-input "$@" </dev/null
}

# The working directory may be an audited tree, whose .python-version would choose the interpreter.
cd "$checkout" || exit 3
# The lock is inherited, so it also covers a pip that outlives a killed set-up.
exec 9<.
flock --nonblock 9 || { echo "Waiting for another set-up to end." && flock 9; } ||
    fail "The checkout cannot be locked. Is flock, from util-linux, installed?"

wanted=$(printf '%s\n' "$checkout" && cat "$pins") || exit 3
if made_here && [ "$(cat "$receipt")" = "$wanted" ]; then
    touch -r "$pins" "$receipt" 2>/dev/null
    exit 0
fi

[ -w . ] || fail "$checkout is read-only, so .venv cannot be made. Install it instead: pip install '$checkout'"
# Without its receipt, an environment that was interrupted from here on is made afresh.
if made_here; then mv "$receipt" "$receipt.old"; else make_environment; fi
echo "Installing the pinned Python packages."
if ! pip install -qq --requirement "$pins"; then
    [ ! -f "$receipt.old" ] || mv "$receipt.old" "$receipt"
    fail "pip could not install requirements.txt. Mend what it reports above, and try again."
fi
printf '%s\n' "$wanted" >"$receipt.new" && touch -r "$pins" "$receipt.new" && mv "$receipt.new" "$receipt" || exit 3
rm -f "$receipt.old"

# Set-up succeeds even if the system packages are not installed: help and doctor need none of these, and the other commands ask again.
"$python" -I -m ousast.sandbox.toolchain 9<&- || true
