#!/usr/bin/env bash
# Installs a fresh clone from a bundle, then trains, scores, reviews and serves, with loopback as the only network.
#   benchmarks/offline.sh BUNDLE CORPUS FOLDER      # FOLDER must be new; needs Linux, iproute2 and curl
set -euo pipefail

if [[ ${1:-} != --isolated ]]; then
    [[ $# == 3 ]] || { echo "Usage: $0 BUNDLE CORPUS FOLDER" >&2; exit 2; }
    mkdir "$3"
    git clone --quiet "$(dirname "$0")/.." "$3/clone"
    # No variable of pip's or the hub's gets through, and the home with their caches is empty.
    exec unshare --net --map-root-user env -i HOME="$(realpath "$3")/home" PATH="$PATH" LANG=C.UTF-8 \
        PYTHON="$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')" OMP_NUM_THREADS="${OMP_NUM_THREADS:-2}" \
        PIP_CONFIG_FILE=/dev/null bash "$0" --isolated "$(realpath "$1")" "$(realpath "$2")" "$(realpath "$3")"
fi

bundle=$2 corpus=$3
cd "$4/clone"
ip link set lo up
ip -brief address

make install BUNDLE="$bundle" >../install.log 2>&1 || { tail ../install.log; exit 1; }
grep '^Installed from' ../install.log

echo "== A preset whose weights are not in the bundle"
SECONDS=0
if .venv/bin/recap run "$corpus" --preset paper-mimic-cxr --limit 8 --out runs/absent 2>../absent.log; then exit 1; fi
grep 'are not on this machine' ../absent.log
echo "Refused after $SECONDS s"

echo "== Train"
make all CORPUS="$corpus" RUN=runs/cpu SET='stage1.max_steps=2 stage2.max_steps=2' RUN_ARGS='--limit 8'
echo "== Score and review"
.venv/bin/recap score runs/cpu/test/predictions.csv --corpus "$corpus" --partial --no-meteor --by follow_up
.venv/bin/recap review runs/cpu

echo "== Serve"
.venv/bin/recap serve runs/cpu --port 7860 &
trap 'kill $!' EXIT
curl --silent --show-error --fail --retry 90 --retry-delay 2 --retry-connrefused --output ../page.html \
    --write-out 'The page: HTTP %{http_code}, %{size_download} bytes\n' http://127.0.0.1:7860/ 2>/dev/null
