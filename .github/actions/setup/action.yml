name: Set up ctrbox
description: Builds and installs ctrbox on a Linux runner, with its images cached, so that later steps run it without sudo.

inputs:
  images:
    description: The images to have ready, with commas between. By default, every language.
    default: ""

runs:
  using: composite
  steps:
    - id: source
      name: Name this version of ctrbox
      shell: bash
      env:
        IMAGES: ${{ inputs.images }}
      run: '"$GITHUB_ACTION_PATH/setup.sh" describe'

    - id: programs
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/ctrbox/tree
        key: ctrbox-programs-${{ steps.source.outputs.programs }}
    - if: steps.programs.outputs.cache-hit != 'true' && steps.source.outputs.go == ''
      uses: actions/setup-go@v6
      with:
        go-version: stable
        cache: false
    - if: steps.programs.outputs.cache-hit != 'true'
      name: Build ctrbox
      shell: bash
      run: '"$GITHUB_ACTION_PATH/setup.sh" build'
    - if: steps.programs.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/ctrbox/tree
        key: ctrbox-programs-${{ steps.source.outputs.programs }}

    - id: images
      uses: actions/cache/restore@v5
      with:
        path: ${{ runner.temp }}/ctrbox/images.tar
        key: ctrbox-images-${{ steps.source.outputs.images }}
    - name: Install ctrbox and its images
      shell: bash
      env:
        IMAGES: ${{ inputs.images }}
      run: '"$GITHUB_ACTION_PATH/setup.sh" install'
    - if: steps.images.outputs.cache-hit != 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ runner.temp }}/ctrbox/images.tar
        key: ctrbox-images-${{ steps.source.outputs.images }}
