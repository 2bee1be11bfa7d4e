name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  # The repository's variable IMAGE_REGISTRY and secret IMAGE_TOKEN name another registry than GitHub's.
  IMAGES: ${{ vars.IMAGE_REGISTRY || format('ghcr.io/{0}', github.repository) }}

jobs:
  images:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make ready
      - run: echo "$TOKEN" | skopeo login --username "$GITHUB_ACTOR" --password-stdin "${IMAGES%%/*}"
        env:
          TOKEN: ${{ secrets.IMAGE_TOKEN || github.token }}
      - run: hack/packaging/publish-images.sh "${IMAGES,,}"

  # It comes last, so that no release names images that are missing.
  release:
    needs: images
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: make dist VERSION="${GITHUB_REF_NAME#v}" REPOSITORY="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" IMAGES="${IMAGES,,}"
      - run: |
          echo "$TOKEN" | skopeo login --username "$GITHUB_ACTOR" --password-stdin "${IMAGES%%/*}"
          skopeo copy --all "oci-archive:dist/ctrbox-${GITHUB_REF_NAME#v}.oci.tar" "docker://${IMAGES,,}/ctrbox:${GITHUB_REF_NAME#v}"
        env:
          TOKEN: ${{ secrets.IMAGE_TOKEN || github.token }}
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
