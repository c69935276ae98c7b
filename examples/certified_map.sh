#!/bin/sh
# From an unlabelled scene to a certified map, on a laptop. It stops twice, for you to label chips in a browser.
#
#     sh examples/certified_map.sh [SCENE TASK TILE]
set -eu
scene=${1:-$(python -c "import eojev; print(eojev.sample('sentinel2_l2a.tif'))")}
task=${2:-$(dirname "$0")/forest_cover.yaml}

wait_for() {
    until [ -f "$1" ]; do
        printf 'Label the chips, save %s in this folder, and press Enter. ' "$1"
        read -r _
    done
}

eojev run "$scene" -t "$task" --tile "${3:-12}" --fast -o map

# A few chips of every kind teach a head.
eojev review map --diverse 30 -o teach.html
wait_for teach-labels.csv
eojev teach map --labels teach-labels.csv -o head.safetensors
eojev apply map --head head.safetensors --labels teach-labels.csv

# A random sample, labelled without seeing the answers, says which answers can stand.
eojev review map --random 120 -o audit.html
wait_for audit-labels.csv
eojev calibrate map --labels audit-labels.csv --max-error 0.1 -o policy.json
eojev apply map --policy policy.json --labels audit-labels.csv
eojev evaluate map --labels audit-labels.csv -o report.html
eojev estimate map
