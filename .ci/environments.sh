# What .ci/lowest and .ci/newest share. They need uv, on the PATH or in .venv.
export PATH=$PWD/.venv/bin:$PATH
# uv installs no bytecode, so without a cache every process would compile pandas and SciPy again.
unset PYTHONDONTWRITEBYTECODE

# Arguments: a name, and the Python to use. One test builds a wheel, so the environment is seeded with pip.
create_environment() {
    export VIRTUAL_ENV=$PWD/build/$1 NUMBA_CACHE_DIR=$PWD/build/$1/numba
    uv venv -q --clear --seed --python "$2" "$VIRTUAL_ENV"
}

# setuptools writes into the checkout, so two environments must not build the project at once.
install_project() {
    local lock=()
    command -v flock >/dev/null && lock=(flock build/install.lock)
    uv pip install -q -r pyproject.toml --extra test
    "${lock[@]}" uv pip install -q --no-deps -e .
}

run_tests() {
    (($#)) || set -- @.ci/dependency-tests
    "$VIRTUAL_ENV/bin/python" --version
    uv pip freeze -q | grep -E '^(matplotlib|numba|numpy|pandas|scikit-learn|scipy)==' | xargs
    # Optimising the kernels less shortens their compilation.
    NUMBA_OPT=1 "$VIRTUAL_ENV/bin/pytest" -q -p no:cacheprovider "$@"
}
