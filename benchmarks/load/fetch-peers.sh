#!/bin/sh
# Install k6 and perf_analyzer into DIR/bin. Needs micromamba and uv, on x86-64 Linux.
set -eu
mkdir -p "${1:?usage: fetch-peers.sh DIR}/bin"
dir=$(realpath "$1")

micromamba create --yes --quiet --prefix "$dir/conda" --override-channels --channel conda-forge \
    k6=1.2.3 sysroot_linux-64=2.39 libstdcxx
ln -sf "$dir/conda/bin/k6" "$dir/bin/k6"

# The wheel needs glibc 2.38, so it runs on conda-forge's copy, whatever the system has.
uv pip install --quiet --no-deps --python-platform x86_64-manylinux_2_38 \
    --target "$dir/perf-analyzer" perf-analyzer==2.60.0
libc="$dir/conda/x86_64-conda-linux-gnu/sysroot/lib64"
cat > "$dir/bin/perf_analyzer" <<WRAPPER
#!/bin/sh
exec "$libc/ld-linux-x86-64.so.2" --library-path "$libc:$dir/conda/lib" \\
    "$dir/perf-analyzer/perf_analyzer/bin/perf_analyzer" "\$@"
WRAPPER
chmod +x "$dir/bin/perf_analyzer"
