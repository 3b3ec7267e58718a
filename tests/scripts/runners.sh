#!/usr/bin/env bash
# Runs the tests of `lisa ci` that need real test runners, in pinned versions, with no network but loopback.
#
# Usage: tests/scripts/runners.sh [--install | START_OF_A_TEST_NAME]
#
# The first run installs the runners under target/tools. Needs Linux, npm, Python, micromamba, iproute2 and
# Debian's chromium.
set -euo pipefail
cd "$(dirname "$0")/../.."

node_packages=(
    jest@30.5.2 vitest@3.2.7 @vitest/coverage-v8@3.2.7 mocha@12.0.3 c8@12.0.0 nyc@18.0.0 @playwright/test@1.66.1
    karma@6.4.4 karma-jasmine@5.1.0 karma-chrome-launcher@3.2.0 pnpm@12.31.0 @yarnpkg/cli-dist@4.19.0
)
# Apart, because their programs have the names of the newer ones.
older_packages=(pnpm@10.34.10 yarn@1.22.22)
python_packages=(pytest==9.2.0 pytest-cov==7.1.0)
# LLVM's major version must be that of rustc's.
conda_packages=(actionlint=1.7.12 cargo-llvm-cov=0.8.5 llvm-tools=22.1.2)
runners=$PWD/target/tools/runners
PATH=$PATH:/usr/sbin:/sbin

pinned="${node_packages[*]} ${older_packages[*]} ${python_packages[*]} ${conda_packages[*]}"
if [[ ! -e $runners/.installed || $(<"$runners/.installed") != "$pinned" ]]; then
    mkdir -p "$runners"
    npm install --prefix "$runners" --no-audit --no-fund "${node_packages[@]}"
    npm install --prefix "$runners/older" --no-audit --no-fund "${older_packages[@]}"
    python3 -m venv "$(realpath "$runners")/venv"
    "$runners/venv/bin/python" -m pip install --quiet --disable-pip-version-check "${python_packages[@]}"
    micromamba create --yes --quiet --prefix "$(realpath "$runners")/conda" --channel conda-forge "${conda_packages[@]}"
    echo "$pinned" >"$runners/.installed"
fi
if [[ ${1-} == --install ]]; then
    exit
fi
if [[ ! -x /usr/bin/chromium ]]; then
    echo "runners.sh: Playwright and Karma need a browser. Install it: apt-get install chromium" >&2
    exit 1
fi

cargo test --test lisa --no-run
unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh \
    cargo test --offline --test lisa -- --ignored --test-threads 2 "ci::${1-}"
