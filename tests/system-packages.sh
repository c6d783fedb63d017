#!/bin/sh
# Installs what the tests lack: EGL for the renderer, Chromium and Firefox for the report's page,
# and a compiler for clustpy. It does nothing if all are there.
set -eu

has() { command -v "$1" >/dev/null; }

if ! has apt-get; then
    has chromium && PATH="$PATH:/sbin" ldconfig -p 2>/dev/null | grep -q libEGL.so ||
        echo "There is no apt-get here, so install Mesa's EGL, OpenGL and GLU libraries and" \
            "Chromium yourself. The renderer's tests fail without the first," \
            "and the page's tests are skipped without Chromium." >&2
    exit 0
fi

lacking=
for package in libegl1 libegl-mesa0 libgl1-mesa-dri libgl1 libglu1-mesa; do
    dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q "ok installed" ||
        lacking="$lacking $package"
done
has chromium || lacking="$lacking chromium"
has firefox-esr || ! grep -qx ID=debian /etc/os-release || lacking="$lacking firefox-esr"
has cc || lacking="$lacking build-essential"
[ -n "$lacking" ] || exit 0

as_root=
if [ "$(id -u)" != 0 ]; then
    has sudo || { echo "The tests need more; as root, run: apt-get install$lacking" >&2; exit 1; }
    as_root=sudo
fi
echo "Installing with ${as_root:+sudo }apt-get:$lacking"
$as_root apt-get update --quiet
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet $lacking
