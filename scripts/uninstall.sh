#!/usr/bin/env bash
# Removes what `make install` puts under a prefix. Usage: uninstall.sh BUILD_FOLDER PREFIX
# The list comes from a trial installation, because CMake remembers only the latest one's prefix.
set -euo pipefail

root=${DESTDIR-}$2
trial=$(mktemp -d)
trap 'rm -rf "$trial"' EXIT
DESTDIR='' cmake --install "$1" --prefix "$trial" >/dev/null

find "$trial" -mindepth 1 -depth -printf '%y %P\n' | while read -r kind name; do
    if [[ $kind != d ]]; then
        rm -fv -- "$root/$name"
    # bin, lib and share are the prefix's own.
    elif [[ $name == */* && -d $root/$name && ! -L $root/$name ]]; then
        rmdir --ignore-fail-on-non-empty -- "$root/$name"
    fi
done
