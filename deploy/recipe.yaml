# The conda package of the programs and the C++ SDK. deploy/package fills it in, and builds it.
package:
  name: daggerfleet
  version: ${{ env.get("DAGGERFLEET_RELEASE") }}

build:
  script:
    - ${{ env.get("DAGGERFLEET_CMAKE") }} --install "${{ env.get("DAGGERFLEET_BUILD") }}" --prefix "$PREFIX" --strip

about:
  summary: Interactive imitation learning as a service
  license: MIT

requirements:
  run:
    - __glibc >=2.34
    - libstdcxx >=16
