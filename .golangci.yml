version: "2"

run:
  tests: true
  build-tags: [e2e, ml, browser, dist, vm, kubernetes, mac]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - godox
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    lll:
      line-length: 160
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
    # A package imports only from its own level and those to its right. hack/ and internal/e2e stand beside cmd.
    #   cmd > cli > server > engine > {the engine's parts, session} > {sandbox, pool, snapshots, images} > build > ctr
    #       > {oci, runtimes, egress, audit, state, config, api} > {guest, sys, async, api/fault}
    # Each of the first rules denies one level to all files but those at or above it, so a new folder starts low.
    depguard:
      rules:
        cli:
          files: ["$all", "!${base-path}/{cmd,hack}/**", "!${base-path}/internal/{e2e,cli}/**"]
          deny:
            - { pkg: ctrbox/internal/cli, desc: &order "imports run one way; see the order in .golangci.yml" }
        server:
          files: ["$all", "!${base-path}/{cmd,hack}/**", "!${base-path}/internal/{e2e,cli,server}/**"]
          deny:
            - { pkg: ctrbox/internal/server, desc: *order }
        engine:
          files: ["$all", "!${base-path}/{cmd,hack}/**", "!${base-path}/internal/{e2e,cli,server}/**", "!${base-path}/internal/engine/*.go"]
          deny:
            - { pkg: ctrbox/internal/engine$, desc: *order }
        engine-parts:
          files: ["$all", "!${base-path}/{cmd,hack}/**", "!${base-path}/internal/{e2e,cli,server,engine}/**"]
          deny:
            - { pkg: ctrbox/internal/engine/, desc: *order }
        session:
          files: ["$all", "!${base-path}/{cmd,hack}/**", "!${base-path}/internal/{e2e,cli,server,engine,session}/**"]
          deny:
            - { pkg: ctrbox/internal/session, desc: *order }
        sandbox:
          files: ["$all", "!${base-path}/{cmd,hack,pool,snapshots,images}/**", "!${base-path}/internal/{e2e,cli,server,engine,session,sandbox}/**"]
          deny:
            - { pkg: ctrbox/internal/sandbox, desc: *order }
            - { pkg: ctrbox/pool, desc: *order }
            - { pkg: ctrbox/snapshots, desc: *order }
            - { pkg: ctrbox/images, desc: *order }
        build:
          files: ["$all", "!${base-path}/{cmd,hack,pool,snapshots,images}/**", "!${base-path}/internal/{e2e,cli,server,engine,session,sandbox,build}/**"]
          deny:
            - { pkg: ctrbox/internal/build, desc: *order }
        ctr:
          files: ["$all", "!${base-path}/{cmd,hack,pool,snapshots,images,ctr}/**", "!${base-path}/internal/{e2e,cli,server,engine,session,sandbox,build}/**"]
          deny:
            - { pkg: ctrbox/ctr, desc: *order }
        bottom:
          files: ["${base-path}/internal/{guest,sys,async,api/fault}/**"]
          list-mode: lax
          allow: [ctrbox/internal/guest, ctrbox/internal/sys, ctrbox/internal/async, ctrbox/internal/api/fault]
          deny:
            - { pkg: ctrbox/, desc: *order }
        parts-beside-session:
          files: ["${base-path}/internal/engine/*/**", "!${base-path}/internal/engine/sweep/**"]
          deny:
            - { pkg: ctrbox/internal/session$, desc: "of the engine's parts, only sweep knows sessions" }
        protocol:
          files: ["$all", "!${base-path}/internal/server/mcp/**"]
          deny:
            - { pkg: github.com/mark3labs/mcp-go, desc: only internal/server/mcp speaks MCP }
        pure:
          files: ["${base-path}/{oci,runtimes}/**"]
          deny:
            - { pkg: github.com/containerd/containerd, desc: oci and runtimes do not talk to containerd }
        # The agent is in every sandbox, so it stays small and static.
        agent:
          files: ["${base-path}/{cmd/ctrbox-agent,internal/guest}/**", "!$test"]
          list-mode: strict
          allow: [$gostd, ctrbox/internal/guest, ctrbox/internal/sys, ctrbox/internal/api/fault, github.com/moby/sys, golang.org/x/sys, github.com/charmbracelet/x/vt]
        test-helpers:
          files: ["$all", "!$test", "!${base-path}/{hack,internal/e2e}/**"]
          deny:
            - { pkg: ctrbox/internal/e2e, desc: only tests and hack/ use the testbed }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
