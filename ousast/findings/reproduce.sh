#!/bin/sh
# Usage: reproduce.sh SOURCE_DIR [--no-sandbox]
#
# Builds a copy of SOURCE_DIR and runs `input` on it. SOURCE_DIR is not changed.
# Each secret NAME in stand-ins/ is read from OUSAST_SECRET_NAME, or else from the workspace around this bundle.
# Exit status: 1 the bug is there, 0 it is not, 2 wrong call, 3 could not build, isolate or tell.
set -u
bundle=$(cd "$(dirname "$0")" && pwd)
source= isolate=yes
for argument; do
    case $argument in
        --no-sandbox) isolate= ;;
        *) source=$argument ;;
    esac
done
if [ ! -d "$source" ]; then
    echo "usage: $0 SOURCE_DIR [--no-sandbox]" >&2
    exit 2
fi

work=$(mktemp -d) || exit 3
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
mkdir "$work/tree" && cp -R "$source/." "$work/tree" && cp -R "$bundle/." "$work" || exit 3
cd "$work" || exit 3

guessed=
for file in stand-ins/*; do
    [ -f "$file" ] || continue
    variable=OUSAST_SECRET_${file#stand-ins/}
    kept=$bundle/../../secret-values/${bundle##*/}/${file#stand-ins/}
    if secret=$(printenv "$variable" || cat "$kept" 2>/dev/null); then
        printf %s "$secret" >"$file"
    else
        echo "This bundle has a stand-in for a secret. If the bug needs the real value, set $variable." >&2
        guessed=yes
    fi
done

if [ "$isolate" ]; then
    set -- bwrap @ISOLATION@ --new-session --proc /proc --dev /dev --tmpfs /tmp --bind "$work" /job --chdir /job
    for path in @SYSTEM@; do
        set -- "$@" --ro-bind-try "$path" "$path"
    done
    if ! "$@" true; then
        echo "bubblewrap does not work here. To build and run this code unconfined, add --no-sandbox." >&2
        exit 3
    fi
    env -i PATH=/usr/local/bin:/usr/bin:/bin "$@" sh build-and-run.sh
else
    env -i PATH="$PATH" sh build-and-run.sh
fi || exit
if [ "$guessed" ]; then
    echo "With a stand-in, that does not show that the bug is gone." >&2
    exit 3
fi
