#!/usr/bin/env bash
# setup.sh FOLDER PYTHON_VERSION: build an environment with our packages, and headless OpenGL.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$1 version=$2

# Install system packages, or print the one command that does.
system_install() {
  local apt=$1 dnf=$2 command
  if command -v apt-get >/dev/null; then
    command="apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qqy $apt"
  elif command -v dnf >/dev/null; then
    command="dnf install -y $dnf"
  else
    echo "Install your system's equivalent of these packages, then run make again: $apt" >&2
    exit 1
  fi
  if [ "$(id -u)" = 0 ]; then
    sh -c "$command"
  elif ! sudo -n sh -c "$command" 2>/dev/null; then
    printf "This needs administrator rights. Run it, then run make again:\n\n  sudo sh -c '%s'\n\n" \
      "$command" >&2
    exit 1
  fi
}

has_gl() {
  local libraries
  libraries=$(PATH="$PATH:/sbin:/usr/sbin" ldconfig -p)
  for name in 'libEGL\.so' 'libEGL_(mesa|nvidia)' 'libGL\.so' 'libOpenGL\.so' 'libglib-2'; do
    grep -qE "$name" <<<"$libraries" || return 1
  done
}

if [ "$(uname)" = Linux ] && ! has_gl; then
  system_install "libegl1 libgl1 libopengl0 libgl1-mesa-dri libglib2.0-0" \
    "mesa-libEGL mesa-libGL libglvnd-opengl mesa-dri-drivers glib2"
fi

export PATH="$PATH:$PWD/.tools/bin"
if ! uv --version >/dev/null 2>&1; then
  python3 -m pip --version >/dev/null 2>&1 || system_install python3-pip python3-pip
  python3 -m pip install --quiet --upgrade --target .tools uv
fi

if [[ $("$folder/bin/python" -V 2>&1) != "Python $version."* ]]; then
  # A pyenv shim exists even where its version is not selected, so each candidate is run.
  python=$version # With none installed, uv downloads one.
  for candidate in "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python; do
    if found=$("$candidate" -c 'import sys; print(sys.executable)' 2>/dev/null); then
      python=$found
      break
    fi
  done
  uv venv --quiet --clear --no-project --python "$python" "$folder"
fi

uv pip install --python "$folder/bin/python" --compile-bytecode --constraints constraints.txt \
  --group dev -e shared-contracts -e 'praxis-eval[metaworld,libero]' -e praxis-vla \
  -e praxis-vla/lerobot-plugin
