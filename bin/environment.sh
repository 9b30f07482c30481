# Each script in bin/ sources this file, with its own path in $self. It sets $checkout and $python, and makes the virtual
# environment if need be. Commands run in loops, so when the environment is ready only shell builtins are used.
checkout=$(CDPATH='' cd -P -- "${self%"${self##*/}"}.." && pwd) || exit 3
python=$checkout/.venv/bin/python
pins=$checkout/requirements.txt
# Set-up writes the receipt last. It holds the checkout's path and the pinned versions, and has the date of $pins.
receipt=$checkout/.venv/receipt

made_here() {
    [ -x "$python" ] && [ -f "$receipt" ] && IFS= read -r made_for <"$receipt" && [ "$made_for" = "$checkout" ]
}

if ! made_here || [ "$pins" -nt "$receipt" ] || [ "$pins" -ot "$receipt" ]; then
    (. "$checkout/bin/set-up.sh") >&2 || exit
fi
