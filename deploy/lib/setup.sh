# shellcheck shell=sh
# What deploy/quickstart and the test scripts share: packages, the build, and Ubuntu's AppArmor rule.
# Source it from the project's root. It prints only to standard error.

# shellcheck disable=SC2034 # The scripts that source this file use it.
BUILD_PACKAGES="gcc libc6-dev meson ninja-build pkg-config python3 protobuf-c-compiler
    libprotobuf-c-dev libnng-dev libevent-dev libseccomp-dev libsqlite3-dev libssl-dev libyaml-dev
    libjansson-dev libcurl4-openssl-dev libnghttp2-dev libpq-dev libpcre2-dev gettext zlib1g-dev
    libarchive-dev libwslay-dev"

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 125
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "This step needs root, and there is no sudo. Have root run: $*"
    fi
}

# quietly COMMAND...: shows the command's output only if it fails.
quietly() {
    quiet_output=$("$@" 2>&1 </dev/null) && return
    printf '%s\n' "$quiet_output" >&2
    die "This failed: $*"
}

# packages_install "NAME...": installs those that are missing.
packages_install() {
    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian or Ubuntu. Going on as if it had their packages: $1"
        return
    fi
    missing=""
    for package in $1; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing="$missing $package"
    done
    [ -n "$missing" ] || return 0

    say "Installing$missing"
    # One broken source must not stop us if the others have what we need.
    as_root apt-get update -qq >&2 </dev/null || true
    # shellcheck disable=SC2086 # One word for each package.
    quietly as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends $missing
}

# Ubuntu 24.04 gives user namespaces only to programs whose AppArmor profile asks for them.
launcher_permit() {
    restriction=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
    [ "$(id -u)" -ne 0 ] && [ "$(cat "$restriction" 2>/dev/null)" = 1 ] || return 0

    "$1/sandgate" doctor >/dev/null 2>&1 && return

    say "Letting the launcher in $1 make user namespaces, with a profile in /etc/apparmor.d"
    quietly as_root "$1/sandgate" doctor --fix
}

# product_build FOLDER [MESON_OPTION...]
product_build() {
    folder=$1
    shift
    if [ ! -e "$folder/build.ninja" ]; then
        say "Building in $folder"
        quietly meson setup "$folder" "$@"
    elif [ $# -gt 0 ]; then
        quietly meson configure "$folder" "$@"
    fi
    quietly ninja -C "$folder"
    launcher_permit "$folder"
}
