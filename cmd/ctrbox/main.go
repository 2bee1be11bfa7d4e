// Command ctrbox runs code in containerd sandboxes, for MCP clients and for people.
package main

import (
	"os"

	"ctrbox/internal/cli"
)

func main() { os.Exit(cli.Run()) }
