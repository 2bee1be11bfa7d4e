// Command demo runs each language's example through MCP, as `make run` shows it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"ctrbox/internal/e2e/mcpclient"
	"ctrbox/runtimes"
)

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) (err error) {
	server := exec.Command("bin/ctrbox", "serve")
	server.Stderr = os.Stderr
	client, err := mcpclient.Start(server)
	if err != nil {
		return err
	}
	defer func() {
		_ = client.CloseInput()
		<-client.Ended()
		err = errors.Join(err, server.Wait())
	}()
	if err := client.Initialize(ctx); err != nil {
		return err
	}
	for _, r := range runtimes.Languages() {
		if err := show(ctx, client, r); err != nil {
			return err
		}
	}
	return nil
}

func show(ctx context.Context, client *mcpclient.Client, r *runtimes.Runtime) error {
	// A first compilation in a small virtual machine can outlast the default timeout.
	reply, err := client.Call(ctx, "sandbox_execute", mcpclient.Args{"language": r.Language, "code": r.Example, "timeout": 180_000})
	if err != nil {
		return err
	}
	ran := reply.Execution()
	if ran.ExitCode != 0 {
		return fmt.Errorf("the %s example failed: %s", r.Language, reply.Text())
	}
	fmt.Printf("\n%s\n%s\n%s\n", r.Language, indent(r.Example, "    "), indent(ran.Stdout+ran.Result, "  > "))
	return nil
}

func indent(text, prefix string) string {
	return prefix + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n"+prefix)
}
