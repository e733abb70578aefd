# shellcheck shell=bash
# Finds the programs that the tests need, installs those that it can, and names the rest.
# conda-forge's packages go into perfdsl's cache. apt is used only by root, or by CI with a sudo that asks for nothing.

tools=${PERFDSL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/perfdsl}/test-tools
[[ $tools == /* ]] || tools=$PWD/$tools

# Sets where a program comes from: `conda` and `apt` are packages, and `advice` is for the user.
describe() {
  conda='' apt=''
  case $1 in
  cargo) advice='install Rust 1.95 or later with rustup' ;;
  cc) apt=build-essential advice='install a C compiler (apt-get install build-essential)' ;;
  ps) apt=procps advice='install it (apt-get install procps)' ;;
  git) apt=git advice='install it (apt-get install git)' ;;
  chromium) apt=chromium advice='install it (apt-get install chromium), or set CHROMIUM to such a browser' ;;
  go) conda=go-nocgo advice='install Go 1.25 or later' ;;
  # Debian's package would also start a server that listens on every interface.
  prometheus) conda=prometheus advice='install a Prometheus server (apt-get install prometheus)' ;;
  kubectl) conda=kubernetes-client=1.34 advice='install kubectl 1.34 or later' ;;
  npx) conda=nodejs advice='install Node.js 20 or later, with npm' ;;
  helm) conda=kubernetes-helm advice='install Helm' ;;
  *) conda=$1 advice="install $1" ;;
  esac
}

has() {
  case $1 in
  chromium)
    CHROMIUM=${CHROMIUM:-$(command -v chromium || command -v chromium-browser || command -v google-chrome)}
    export CHROMIUM
    command -v "$CHROMIUM" >/dev/null
    ;;
  go) [[ $(go env GOVERSION 2>/dev/null) =~ go1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 25)) ;;
  # As new as the sandbox: the tests compare perfdsl with it, and an older one reads nulls differently.
  kubectl) [[ $(kubectl version --client 2>/dev/null) =~ v1\.([0-9]+) ]] && ((BASH_REMATCH[1] >= 34)) ;;
  *) command -v "$1" >/dev/null ;;
  esac
}

# Each package has a folder of its own, so that one that this platform lacks does not stop the others.
from_conda() {
  local program=$1 package=$2 prefix=$tools/$1 client
  if [[ ! -e $prefix/complete ]]; then
    client=$(command -v micromamba || command -v mamba || command -v conda) || return
    echo "installing $package from conda-forge into $prefix" >&2
    rm -rf "$prefix"
    "$client" create --yes --quiet --override-channels --channel conda-forge --prefix "$prefix" "$package" >&2 || return
    : >"$prefix/complete"
  fi
  export PATH=$prefix/bin:$PATH
  has "$program"
}

from_apt() {
  local program=$1 package=$2 apt_get=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet)
  command -v apt-get >/dev/null || return
  if ((EUID != 0)); then
    [[ -n ${CI:-} ]] || return
    apt_get=(sudo --non-interactive "${apt_get[@]}")
  fi
  echo "installing $package with apt" >&2
  # One source that fails to update need not be the package's.
  "${apt_get[@]}" update >&2 || true
  "${apt_get[@]}" install --yes --no-install-recommends "$package" >&2 && has "$program"
}

# Puts the tests' programs, and any that are given, on PATH. Exits with a list of all that it could not get.
provide() {
  local program conda apt advice missing=''
  for program in cargo cc ps git go chromium prometheus kubectl helm kustomize "$@"; do
    has "$program" && continue
    describe "$program"
    [[ -n $conda ]] && from_conda "$program" "$conda" && continue
    [[ -n $apt ]] && from_apt "$program" "$apt" && continue
    missing+=$'\n'"  $program: $advice${conda:+, or have micromamba, mamba or conda on PATH to get $conda from conda-forge}"
  done
  if [[ -n $missing ]]; then
    echo "error: the tests need programs that are missing:$missing" >&2
    exit 1
  fi
}
