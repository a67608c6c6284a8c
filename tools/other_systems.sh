#!/usr/bin/env bash
# Builds and tests Circlet for a system that CI lacks. ./dev calls it, after installing what it needs.
set -euo pipefail
cd "$(dirname "$0")/.."
mapfile -t PACKAGES <packages.txt

# The libraries are only unpacked, so nothing of aarch64 has to run before the tests do.
aarch64() {
  local root=$PWD/build/aarch64/root libraries
  libraries=$(printf '%s\n' "${PACKAGES[@]}" libgtest-dev libstdc++6 | grep -E '^(lib|nlohmann)' | paste -sd,)
  if [[ ! -d $root/usr/include ]]; then
    mkdir -p "$root"
    mmdebstrap --variant=extract --architectures=arm64 --include="$libraries" bookworm "$root"
    symlinks=$(find "$root" -type l -lname '/*')
    for link in $symlinks; do ln -sfn "$root$(readlink "$link")" "$link"; done
  fi
  # qemu-user would open a device of the root in the place of the real one.
  rm -rf "${root:?}/dev"
  local lib=$root/usr/lib/aarch64-linux-gnu
  # Installing the package would have made this link.
  ln -sf hdf5-serial.pc "$lib/pkgconfig/hdf5.pc"
  PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$lib/pkgconfig:$root/usr/share/pkgconfig \
    cmake --preset release -B build/aarch64 --log-level=WARNING -DCIRCLET_CHECK_PACKAGES=OFF \
    -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    -DCMAKE_SYSROOT="$root" -DFLATC="$(command -v flatc)" -DCMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER
  cmake --build build/aarch64 --parallel "$JOBS"
  # The library starts its HDF5 reader itself, which it cannot do inside an emulator.
  export CIRCLET_EMULATOR=qemu-aarch64 QEMU_LD_PREFIX=$root
  export GTEST_FILTER='-*Hdf5*:DataSets.AreRefusedWithTheCause:Mutants.OfTensorFiles*:NormDecompositions.*'
  seq 0 $((JOBS - 1)) | xargs -P "$JOBS" -I SHARE \
    env GTEST_TOTAL_SHARDS="$JOBS" GTEST_SHARD_INDEX=SHARE qemu-aarch64 build/aarch64/bin/circlet-tests --gtest_brief=1 "$@"
}

# A copy of the sources runs ./dev test inside the root. The mounts end with the command.
debian13() {
  local root=$PWD/build/debian13
  [[ -x $root/usr/bin/apt-get ]] || debootstrap --variant=minbase trixie "$root"
  mkdir -p "$root/circlet"
  git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents --preserve=timestamps -t "$root/circlet"
  unshare --mount sh -c 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"' "$root" \
    env PATH=/usr/sbin:/usr/bin CIRCLET_JOBS="$JOBS" /circlet/dev test "$@"
}

JOBS=${CIRCLET_JOBS:-$(nproc)}
"$@"
