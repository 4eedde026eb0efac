#!/usr/bin/env bash
# Prints the prefix of the conda-forge environment that FILE describes, creating it on first use.
#
# usage: environment.sh FILE
#
# BLOCKFIT_CACHE moves the environments. BLOCKFIT_MICROMAMBA_URL and BLOCKFIT_MICROMAMBA_SHA256
# name another micromamba to fetch, for machines with no conda client and no way to GitHub.
set -euo pipefail

readonly release=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0
readonly url=${BLOCKFIT_MICROMAMBA_URL:-$release/micromamba-linux-64}
readonly sha256=${BLOCKFIT_MICROMAMBA_SHA256:-366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3}
readonly cache=${BLOCKFIT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/blockfit}

fail() {
  echo "blockfit: $*" >&2
  exit 3
}

fetch_micromamba() {
  local download=$cache/micromamba.part
  echo "blockfit: fetching $url" >&2
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --output "$download" "$url"
  else
    wget --quiet --output-document "$download" "$url"
  fi || fail "could not fetch $url; put micromamba, mamba or conda on PATH"
  if ! sha256sum --check --status <<<"$sha256  $download"; then
    rm -f "$download"
    fail "$url does not have the checksum $sha256"
  fi
  chmod +x "$download"
  mv "$download" "$cache/micromamba"
}

create() {
  local client
  if ! client=$(command -v micromamba || command -v mamba || command -v conda); then
    client=$cache/micromamba
    [[ -x $client ]] || fetch_micromamba
  fi
  echo "blockfit: installing $file into $prefix (once)" >&2
  rm -rf "$prefix" # An interrupted attempt leaves half an environment.
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} \
    "$client" env create --yes --quiet --prefix "$prefix" --file "$file" >&2 </dev/null ||
    fail "$client could not install $file"
  touch "$prefix/.complete"
}

[[ $(uname -sm) == "Linux x86_64" ]] || fail "building needs Linux on x86-64, not $(uname -sm)"
file=$(realpath "${1:?usage: environment.sh FILE}")
# Named after its packages, so that a changed pin gets a new environment and a changed comment does not.
prefix=$cache/$(sed 's/ *#.*//; /^$/d' "$file" | sha256sum | cut -c1-12)
if [[ ! -e $prefix/.complete ]]; then
  mkdir -p "$cache"
  (
    flock 9
    [[ -e $prefix/.complete ]] || create
  ) 9>"$cache/lock"
fi
echo "$prefix"
