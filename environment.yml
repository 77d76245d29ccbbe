# The compiler, C++ libraries and tools. `./run` builds this environment; Python packages come
# from pyproject.toml, in a virtual environment of their own.
name: daggerfleet
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Building
  - gxx=16
  - cmake=4.4
  - ninja
  - ccache
  - nodejs=26
  - rattler-build
  # Libraries
  - libtorch=2.14.*=cpu*
  - libgrpc=1.83
  - libprotobuf=7.35
  - libabseil=20260526
  - rocksdb=11.8
  - zlib
  - zstd=1.5
  - giflib=6.1
  - libjpeg-turbo=3.2
  - onnxruntime-cpp=1.24.*=*cpu
  - libonnx=1.22
  - libhwy=1.4
  - cli11=2.7
  - yaml-cpp=0.8
  - nlohmann_json=3
  - libsqlite=3.54
  - openssl=3
  - cpp-httplib=0.43
  - prometheus-cpp=1.3
  # Testing and linting
  - gtest=1.18
  - clang=22
  - clang-tools=22
  - docker-compose
  # The Python SDK's interpreter and installer
  - python=3.14
  - uv
