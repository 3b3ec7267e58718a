#!/usr/bin/env bash
# Runs the tests of her senses, the browser, the language servers and the page against the real programs, with no
# network but loopback.
#
# Usage: tests/scripts/senses.sh [--install | START_OF_A_TEST_NAME]
#
# The first run installs the pinned ones under target/tools, with a voice from Hugging Face. Needs Linux, npm, Python,
# micromamba, iproute2, and from Debian 12: chromium xvfb xclip x11-utils imagemagick sway foot grim wl-clipboard
# espeak-ng alsa-utils clangd rust-web-analyzer rust-web-src
set -euo pipefail
cd "$(dirname "$0")/../.."

packages=(pyright@1.1.414 typescript@5.9.3 typescript-language-server@6.1.0 playwright-core@1.66.1)
python_packages=(piper-tts==1.8.0 huggingface-hub==2.8.0)
conda_packages=(go-nocgo=1.26.3 gopls=0.20.0)
tools=$PWD/target/tools/senses
PATH=$PATH:/usr/sbin:/sbin

pinned="${packages[*]} ${python_packages[*]} ${conda_packages[*]}"
if [[ ! -e $tools/.installed || $(<"$tools/.installed") != "$pinned" ]]; then
    mkdir -p "$tools"
    npm install --prefix "$tools" --no-audit --no-fund "${packages[@]}"
    python3 -m venv "$(realpath "$tools")/venv"
    "$tools/venv/bin/python" -m pip install --quiet --disable-pip-version-check "${python_packages[@]}"
    "$tools/venv/bin/hf" download --quiet --local-dir "$tools/voices" rhasspy/piper-voices \
        en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx{,.json}
    micromamba create --yes --quiet --prefix "$(realpath "$tools")/conda" --channel conda-forge "${conda_packages[@]}"
    echo "$pinned" >"$tools/.installed"
fi
if [[ ${1-} == --install ]]; then
    exit
fi

cargo test --test lisa --no-run
unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh \
    cargo test --offline --test lisa -- --ignored --test-threads 2 --skip whisper "senses::${1-}"
