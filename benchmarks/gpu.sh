#!/usr/bin/env bash
# Test the CUDA path, then time it beside each package's own calculator on the same GPU.
#
#     benchmarks/gpu.sh DATA [WHEELS]
#
# On a node with no network, WHEELS is a folder with the wheels that its Python lacks, hatchling
# among them. They and hessflow are installed in a temporary folder.
set -euo pipefail
data=$(realpath "$1")
wheels=${2:+$(realpath "$2")}
cd "$(dirname "$0")/.."
export PYTHONUNBUFFERED=1 HESSFLOW_TEST_DATA=$data

if [[ $wheels ]]; then
    PYTHONPATH=$(mktemp -d)
    export PYTHONPATH
    trap 'rm -r "$PYTHONPATH"' EXIT
    install=(python3 -m pip install --quiet --no-index --no-deps --target "$PYTHONPATH")
    "${install[@]}" --no-compile "$wheels"/*.whl
    "${install[@]}" --no-build-isolation .
fi
python3 -c 'import torch; print(torch.cuda.get_device_name(), "with torch", torch.__version__)'

python3 -m pytest -q -n 8 tests/potentials tests/methods/finetuning/test_gradients.py
for model in sevennet:7net-0 sevennet:7net-l3i5 sevennet:omni-sized fairchem:uma-small; do
    echo "$model"
    python3 -m benchmarks.hessians $model --oc20 "$data/oc20-relaxed.traj" --frames 0::2
done
python3 -m benchmarks.relaxations sevennet:7net-0 "$data/oc20-relaxed.traj@1::6"
python3 -m benchmarks.finetuning_speed "$data/ru0001-hessians.db" sevennet:7net-0 20
