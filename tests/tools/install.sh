# shellcheck shell=sh
# Installs other people's clients and servers that Debian lacks, under build-tools. A test that
# misses one skips. Source this from the project's root, after deploy/lib/setup.sh.

# tools_install LIST FOLDER COMMAND...: runs the command, unless FOLDER was made from this LIST.
tools_install() {
    tools_list=$1
    tools_folder=$2
    shift 2
    if cmp -s "$tools_list" "$tools_folder/.made-from" || ! command -v "$1" >/dev/null; then
        return
    fi
    say "Installing what $tools_list names"
    if "$@" >/dev/null </dev/null; then
        cp "$tools_list" "$tools_folder/.made-from"
    else
        say "That failed."
    fi
}

tools_install tests/tools/conda.txt build-tools/conda \
    micromamba create -q -y -p "$PWD/build-tools/conda" -c conda-forge -f tests/tools/conda.txt

mkdir -p build-tools/npm
cp tests/tools/package.json build-tools/npm
tools_install tests/tools/package.json build-tools/npm \
    npm install --prefix build-tools/npm --no-audit --no-fund --ignore-scripts --loglevel=error

# Harbor and E2B's packages need a newer Python and Node than Debian's.
for name in python node; do
    tools_install "tests/tools/$name.txt" "build-tools/$name" \
        micromamba create -q -y -p "$PWD/build-tools/$name" -c conda-forge -f "tests/tools/$name.txt"
done

for name in chat e2b e2b-pinned; do
    tools_install "tests/tools/$name.txt" "build-tools/$name" \
        build-tools/python/bin/uv pip install -q --python build-tools/python/bin/python \
        --target "build-tools/$name" --compile-bytecode --no-deps -r "tests/tools/$name.txt"
done

runsc_install() {
    tools_install tests/tools/go.txt build-tools/go \
        micromamba create -q -y -p "$PWD/build-tools/go" -c conda-forge -f tests/tools/go.txt
    tools_install tests/tools/runsc.txt build-tools/runsc \
        env CGO_ENABLED=0 GOBIN="$PWD/build-tools/runsc" GOROOT="$PWD/build-tools/go/go" \
        build-tools/go/bin/go install "$(cat tests/tools/runsc.txt)"
}

frameworks_install() {
    mkdir -p build-tools/python/frameworks
    tools_install tests/tools/frameworks.txt build-tools/python/frameworks \
        build-tools/python/bin/uv pip install -q --python build-tools/python/bin/python \
        --no-deps --only-binary :all: -r tests/tools/frameworks.txt
}
