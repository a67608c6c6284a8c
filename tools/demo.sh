#!/usr/bin/env bash
# What `./dev demo` shows, once the tools are built.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/build/bin:$PATH
mkdir -p build/demo

explain() { printf '\n# %s\n' "$1"; }
show() { echo "\$ $*" && "$@"; }

explain "Convert a two-layer BERT-like encoder from ONNX to Circle."
show onnx2circle res/encoder/model.onnx build/demo/model.circle

explain "Find its LayerNorms, and rewrite them as the INSTANCE_NORM that an NPU runs."
show circle2circle --fuse_layernorm --ln_to_instnorm build/demo/model.circle build/demo/npu.circle

explain "Check that the result computes what the original does."
show value-test res/encoder/model.onnx build/demo/npu.circle

explain "The same three steps for every sample model."
echo "\$ tools/value-test.sh --fuse_layernorm --ln_to_instnorm res/*/model.onnx"
tools/value-test.sh --fuse_layernorm --ln_to_instnorm res/*/model.onnx
