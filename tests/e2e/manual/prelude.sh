# shellcheck shell=bash
# Comes before each block of the manual. BUILT is the folder of our programs, and NAMESPACE is the reader's.
set -euo pipefail
tools=$BUILT:$PATH

# Unless a command is to be run, it finds only the functions below. So no other program runs by mistake.
use() {
  mode=$1
  # shellcheck disable=SC2123 # The search path is what is meant.
  if [[ $mode == run ]]; then PATH=$tools; else PATH=/nonexistent; fi
}
use run

real() { PATH=$tools command "$@"; }

# Our programs parse the command line before they look for a cluster, and exit with 2 if it is wrong.
our_program() {
  [[ $mode != run ]] || { real "$@"; return; }
  local output code=0
  output=$(KUBECONFIG=/nonexistent real timeout 20 "$@" 2>&1) || code=$?
  ((code < 2)) || { echo "$output" >&2; return 1; }
}

# Third-party programs check their flags before they print help. For an unknown subcommand they print a group's help.
third_party() {
  [[ $mode != run ]] || { real "$@"; return; }
  local output word words=()
  for word; do [[ $word != -- ]] || break; words+=("$word"); done
  output=$(real "${words[@]}" --help) || return
  [[ ! $output =~ Available\ Commands:|COMMANDS: ]] || { echo "$*: no such subcommand" >&2; return 1; }
}

kubectl() {
  if [[ $1 == quorate ]]; then
    our_program kubectl-quorate "${@:2}"
  elif [[ $mode == dry ]]; then
    # The lab's administrator is exempt from the guard, and a reader is not.
    real kubectl "$@" --dry-run=server --as=reader --as-group=system:masters
  else
    third_party kubectl "$@"
  fi
}

helm() { if [[ $mode == dry ]]; then real helm "$@" --dry-run=server >/dev/null; else third_party helm "$@"; fi; }
etcdctl() { third_party etcdctl "${@/.default.svc/.$NAMESPACE.svc}"; }
etcdutl() { third_party etcdutl "$@"; }
quorate-migrate() { our_program quorate-migrate "$@"; }

# Nothing is ever built here, and no lab is started.
cargo() {
  if [[ $* == "xtask exec "* ]]; then
    until [[ $1 == -- ]]; do shift; done
    "${@:2}"
  elif [[ $1 == xtask ]]; then
    real xtask "${@:2}" --help >/dev/null
  else
    [[ ! $* =~ --path[\ =]([^\ ]+) || -f ${BASH_REMATCH[1]}/Cargo.toml ]] || { echo "$*: no such crate" >&2; return 1; }
    mode=parse third_party cargo "$@"
  fi
}

env() {
  while [[ $1 == *=* ]]; do local -x "${1?}"; shift; done
  "$@"
}

# For `given` and `then`: waits until the cluster has caught up with a change.
await() { real kubectl wait etcdcluster/demo --timeout=180s --for="$1"; }
because() { await "jsonpath={.status.conditions[?(@.type==\"$1\")].reason}=$2"; }
