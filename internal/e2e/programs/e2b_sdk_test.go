//go:build e2e

package programs

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestE2BsOwnSDKsWork(t *testing.T) {
	clients := testbed.SDKClients(t, "e2b_client")
	if err := testbed.BuildImages("multi"); err != nil {
		t.Fatal(err)
	}
	s := listen(t, testbed.New(t))
	// The first one waits for the template's packages.
	s.send("DELETE /sandboxes/"+s.create("code-interpreter-v1").ID, "", keyHeader, s.key).want(t, 204)

	run := func(t *testing.T, command []string, want string) {
		client := exec.CommandContext(t.Context(), command[0], command[1:]...)
		client.Env = []string{"PATH=" + os.Getenv("PATH"), "E2B_API_KEY=" + s.key, "E2B_API_URL=" + s.base, "E2B_SANDBOX_URL=" + s.base}
		client.Env = append(client.Env, "E2B_DOMAIN=localhost") // Whatever the SDKs make of a domain stays on this host.
		if output := testbed.RunCommand(t, client, nil); output.Stdout != want {
			t.Errorf("%s\n%s", output.Stdout, output.Stderr)
		}
	}
	for language, client := range clients {
		t.Run(language, func(t *testing.T) { run(t, client, "ok\n") })
	}
	t.Run("the manual's example", func(t *testing.T) {
		run(t, []string{clients["Python"][0], "-c", testbed.DocBlock(t, "e2b.md", "python", 0)}, "3 numbers.txt\n6\n")
	})
	log := testbed.AuditText(s.bed)
	testbed.Contains(t, log, "token:program", "SESSION_CREATE", "PROCESS_START", "FILE_WRITE", "EXECUTE_START", "SESSION_FORK", "SESSION_DESTROY")
	if strings.Contains(log+s.Log(), s.key) {
		t.Error("a log holds the key")
	}
}
