# Sourced by each shim, whose own path is $self. Sets $checkout and $python, and sets them up if need be.
# Commands run in loops, so the usual way through here uses shell builtins alone.
checkout=$(CDPATH='' cd -P -- "${self%"${self##*/}"}.." && pwd) || exit 3
python=$checkout/.venv/bin/python
pins=$checkout/requirements.txt
# Written last. It holds the checkout's path and the pins, and bears the date of the pins.
receipt=$checkout/.venv/receipt

made_here() {
    [ -x "$python" ] && [ -f "$receipt" ] && IFS= read -r made_for <"$receipt" && [ "$made_for" = "$checkout" ]
}

if ! made_here || [ "$pins" -nt "$receipt" ] || [ "$pins" -ot "$receipt" ]; then
    (. "$checkout/bin/set-up.sh") >&2 || exit
fi
