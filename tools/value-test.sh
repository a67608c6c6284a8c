#!/usr/bin/env bash
# Converts each model, optimizes it, and checks that the result still computes what the model does.
set -uo pipefail

usage() {
  cat <<'END'
usage: value-test.sh [FLAGS] MODEL.onnx...

FLAGS go to circle2circle. Prints one line a model, and exits with 1 if any model failed.
The tools come from CIRCLET_BIN (default: the project's build/bin), or else from the PATH.
END
}

PATH=${CIRCLET_BIN:-$(dirname "$(realpath "$0")")/../build/bin}:$PATH

flags=() models=()
for argument in "$@"; do
  case $argument in
    -h | --help) usage && exit ;;
    -*) flags+=("$argument") ;;
    *.onnx) models+=("$argument") ;;
    *) flags+=("$argument") ;;
  esac
done
((${#models[@]})) || { usage >&2 && exit 255; }

work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT

# Runs a tool. Leaves in `message` its complaint on one line, or else the last line of its report.
run() {
  "$@" >"$work/report" 2>"$work/complaint"
  local status=$?
  message=$(tail -n 1 "$work/report")
  if ((status)) && [[ -s $work/complaint ]]; then message=$(paste -s -d ' ' "$work/complaint" | tr -s ' '); fi
  return $status
}

failed=0
for model in "${models[@]}"; do
  if run onnx2circle "$model" "$work/converted.circle" &&
    run circle2circle "${flags[@]}" "$work/converted.circle" "$work/optimized.circle" &&
    run value-test "$model" "$work/optimized.circle"; then
    echo "PASS  $model: $message"
  else
    echo "FAIL  $model: $message"
    failed=1
  fi
done
exit $failed
