lockfileVersion: '9.0'

settings:
  autoInstallPeers: false
  excludeLinksFromLockfile: false

pnpmfileChecksum: sha256-AAAA

importers:

  .:
    dependencies:
      lib:
        specifier: workspace:*
        version: link:packages/lib
    devDependencies:
      top:
        specifier: ^1.0.0
        version: 1.0.0

  packages/lib:
    dependencies:
      leaf:
        specifier: ^2.0.0
        version: 2.0.0

packages:

  leaf@1.0.0:
    resolution: {integrity: LEAF1, tarball: https://registry.invalid/leaf/-/leaf-1.0.0.tgz}

  leaf@2.0.0:
    resolution: {integrity: LEAF2}

  top@1.0.0:
    resolution: {integrity: TOP1}
    hasBin: true

snapshots:

  leaf@1.0.0: {}

  leaf@2.0.0: {}

  top@1.0.0:
    dependencies:
      leaf: 1.0.0
