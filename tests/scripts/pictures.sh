#!/usr/bin/env bash
# Takes the pictures in docs/ anew. On Debian it needs what with-clis.sh does, and:
#
#   apt-get install xvfb xauth xterm xdotool imagemagick fonts-jetbrains-mono fonts-noto-cjk fonts-symbola
set -euo pipefail
cd "$(dirname "$0")/../.."

cargo test --test lisa --no-run
tests/scripts/with-clis.sh xvfb-run --auto-servernum --server-args='-screen 0 1920x1200x24' \
    cargo test --offline --test lisa -- --ignored --test-threads 1 "pictures::${1-}"
