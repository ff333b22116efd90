# What the libraries and Percepta are both compiled with. $1 is the folder to work in.
work=$(cd "$1" && pwd)
prefix=$work/prefix
export CPPFLAGS="-isystem $prefix/include -isystem $CONDA_PREFIX/include"
export CFLAGS="$CPPFLAGS -O2 -fPIC -ffunction-sections -fdata-sections"
export CXXFLAGS="$CFLAGS"
export LDFLAGS="-L$prefix/lib -L$CONDA_PREFIX/lib -static-libstdc++ -static-libgcc \
-Wl,-rpath,$CONDA_PREFIX/lib,-rpath-link,$CONDA_PREFIX/lib,--as-needed,--gc-sections,-z,relro,-z,now"
export PKG_CONFIG_PATH="$prefix/lib/pkgconfig"
export CMAKE_PREFIX_PATH="$prefix:$CONDA_PREFIX" CMAKE_GENERATOR=Ninja
export CMAKE_BUILD_PARALLEL_LEVEL="${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}"
unset CMAKE_ARGS
