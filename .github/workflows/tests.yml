name: Tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  library:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run

  desktop-slicer:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        module: [CardiacFiberMLFE, CardiacFiberLowRank]
    steps:
      - uses: actions/checkout@v4
      - name: Install the current release of Slicer
        run: |
          sudo apt-get update
          sudo apt-get install -y xvfb libglu1-mesa libpulse-mainloop-glib0 libnss3 libasound2t64 qt5dxcb-plugin
          mkdir "$RUNNER_TEMP/slicer"
          curl --fail --location --retry 3 "https://download.slicer.org/download?os=linux&stability=release" |
            tar -xz -C "$RUNNER_TEMP/slicer" --strip-components=1
      - name: Open the panel, and run the self-test
        env:
          MODULE: ${{ matrix.module }}
        run: >
          xvfb-run -a -s "-screen 0 1600x1200x24" "$RUNNER_TEMP/slicer/Slicer" --no-splash --testing
          --additional-module-paths "$PWD/CardiacFiberMLFE" "$PWD/CardiacFiberLowRank"
          --python-code "import slicer.testing; slicer.util.selectModule('$MODULE');
          assert slicer.util.getModuleWidget('$MODULE').results;
          slicer.testing.runUnitTest(['$PWD/$MODULE'], '$MODULE')"
