version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - godox
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unreachable-code
        - name: var-naming
    # Imports run one way: tools, engine, pool and session, then ctr, images and snapshots, then oci and runtimes.
    depguard:
      rules:
        protocol:
          files: ["$all", "!**/internal/tools/**"]
          deny:
            - { pkg: github.com/mark3labs/mcp-go, desc: only internal/server/mcp speaks MCP }
        pure:
          files: ["**/oci/*.go", "**/runtimes/*.go"]
          deny:
            - { pkg: github.com/containerd/containerd, desc: oci and runtimes talk to no daemon }
            - { pkg: ctrbox/ctr, desc: oci and runtimes talk to no daemon }
            - { pkg: ctrbox/images, desc: oci and runtimes talk to no daemon }
            - { pkg: ctrbox/snapshots, desc: oci and runtimes talk to no daemon }
        agent:
          files: ["**/cmd/ctrbox-agent/*.go", "**/internal/agent/*.go", "**/internal/wire/*.go"]
          deny:
            - { pkg: github.com/containerd/containerd, desc: the agent is small and static }
            - { pkg: ctrbox/oci, desc: the agent is small and static }
        below-pool:
          files: ["**/ctr/*.go", "**/oci/*.go", "**/runtimes/*.go", "**/images/*.go", "**/snapshots/*.go", "**/internal/builder/*.go"]
          deny:
            - { pkg: ctrbox/pool, desc: imports run downwards }
            - { pkg: ctrbox/internal/session, desc: imports run downwards }
        below-engine:
          files: ["$all", "!$test", "!**/cmd/**", "!**/hack/**", "!**/internal/tools/**", "!**/internal/testbed/**"]
          deny:
            - { pkg: ctrbox/internal/engine, desc: imports run downwards }
            - { pkg: ctrbox/internal/server/mcp, desc: imports run downwards }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
