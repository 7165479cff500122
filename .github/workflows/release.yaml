name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions: {}

concurrency: release

jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 180
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
          cache: false
      - run: make test test-lab test-lab-thorough test-install
      - run: make dist TAG="$GITHUB_REF_NAME"
        env:
          GOFLAGS: -trimpath
      - run: bin/tools/validate-krew-manifest -manifest dist/pools.yaml -skip-install
      - name: Publish the archives
        run: |
          flags=(--verify-tag --generate-notes)
          [[ $GITHUB_REF_NAME != *-* ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" dist/*
        env:
          GH_TOKEN: ${{ github.token }}
      # krew takes a repository as an index if its default branch has manifests directly in plugins/.
      - name: Update the krew index
        if: ${{ !contains(github.ref_name, '-') }}
        run: |
          gh auth setup-git
          git fetch origin "$BRANCH"
          git switch --detach FETCH_HEAD
          cp dist/pools.yaml plugins/pools.yaml
          git add plugins/pools.yaml
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' \
            commit -m "Offer $GITHUB_REF_NAME to krew"
          git push origin "HEAD:$BRANCH"
        env:
          BRANCH: ${{ github.event.repository.default_branch }}
          GH_TOKEN: ${{ github.token }}
