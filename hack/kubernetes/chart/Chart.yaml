apiVersion: v2
name: ctrbox
description: Hardened code sandboxes for MCP clients, E2B's SDKs and /run_code, on many hosts behind one address
# `make dist` sets both to the release's version.
version: 0.0.0
appVersion: 0.0.0
kubeVersion: ">=1.30.0-0"
