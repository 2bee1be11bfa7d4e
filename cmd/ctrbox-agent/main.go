// Command ctrbox-agent is PID 1 of every sandbox. Only ctrbox starts it.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"ctrbox/internal/guest/agent"
	"ctrbox/internal/guest/forward"
	"ctrbox/internal/guest/layout"
	"ctrbox/internal/guest/wire"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "ctrbox-agent:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	// The agent signals every process that it can see, so it must never run on a host.
	if os.Getpid() != 1 || len(args) == 0 {
		return errors.New("this program runs only as PID 1 of a sandbox; use ctrbox instead")
	}
	if args[0] == "forward" {
		code, err := forward.Run(args[1:], layout.ProxySocket)
		if err == nil {
			os.Exit(code)
		}
		return err
	}
	var boot wire.Boot
	if err := json.Unmarshal([]byte(args[0]), &boot); err != nil {
		return err
	}
	return agent.Run(boot)
}
