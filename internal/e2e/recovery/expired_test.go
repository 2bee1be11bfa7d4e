//go:build e2e

package recovery

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"ctrbox/internal/e2e/testbed"
)

var forAnHour = testbed.Args{"ttl": 3600}

// expireCopy leaves an expired session with another's files and packages. A fork needs no further call, so its ttl can be a second.
func expireCopy(server *testbed.Server, from, to string, more ...testbed.Args) testbed.Session {
	server.T.Helper()
	copied := server.Act("fork", from, append(more, testbed.Args{"to": to, "ttl": 1})...)
	testbed.Eventually(server.T, "the session has expired", func() bool {
		return server.Try("sandbox_session", testbed.Args{"action": "get", "name": to}).IsError
	})
	return copied
}

func expiredNames(t *testing.T, bed *testbed.Bed) (names []string) {
	t.Helper()
	var listed []struct{ Name, State, KeptUntil string }
	recoveryCheck(t, json.Unmarshal([]byte(bed.Must("sessions", "--expired", "--json")), &listed))
	for _, one := range listed {
		if names = append(names, one.Name); one.State != "expired" || one.KeptUntil == "" {
			t.Errorf("an expired session is listed as %+v", one)
		}
	}
	return names
}

func TestRecoverBringsBackFilesAndPackages(t *testing.T) {
	t.Parallel()
	bed, _ := testbed.NewWithRegistry(t)
	server := bed.Serve()
	lifetimeSeed(server, "seed")
	server.Install("seed", "a")
	expired := expireCopy(server, "seed", "s")
	server.Refused("sandbox_execute", testbed.Args{"session": "s", "code": "1"}, "not_found", "expired at 2", "recover")
	server.Act("destroy", "seed")
	server.Create("s", "bash")
	server.Refused("sandbox_session", testbed.Args{"action": "recover", "name": "s"}, "already_exists", "destroy it")
	testbed.Contains(t, bed.Must("sessions", "remove", "s"), "still kept")
	server.Kill()
	bed.Must("cache", "clear")
	if counts := fmt.Sprint(bed.Census().Counts()); counts != "map[disks:2 records:1]" {
		t.Errorf("an expired session holds %s", counts)
	}

	// Of two servers that recover it at once, one does.
	servers, args, done := []*testbed.Server{bed.Serve(), bed.Serve()}, testbed.Args{"action": "recover", "name": "s", "ttl": 3600}, 0
	second := servers[1].Begin("sandbox_session", args)
	for _, reply := range []string{servers[0].Try("sandbox_session", args).Text(), servers[1].Finish(second).Text()} {
		done += strings.Count(reply, "is back")
	}
	if events := testbed.LoggedEvents(bed, "SESSION_RECOVER"); done != 1 || len(events) != 1 {
		t.Errorf("it was recovered %d times, with the events %+v", done, events)
	}
	if got := servers[0].Eval(expired.ID, "import a; "+lifetimeProbe); got.Stdout != "None set kept\n" || got.StateLost {
		t.Errorf("got %s", got.Text())
	}

	expireCopy(servers[0], "s", "gone")
	for _, name := range []string{"gone", "s"} {
		servers[1].Act("destroy", name)
		servers[0].Refused("sandbox_session", testbed.Args{"action": "recover", "name": name}, "not_found", "nothing is kept")
	}
	servers[0].Stop()
	servers[1].Stop()
	bed.Settles(nil)
}

func TestRecoverChecksTodaysOffers(t *testing.T) {
	t.Parallel()
	bed, folder := testbed.New(t), t.TempDir()
	testbed.WriteHostFile(t, folder+"/mine", "mine")
	offer := fmt.Sprintf("[[mounts]]\npath = %q\n", folder)
	server := bed.WithConfig(offer + testbed.OfferHosts("a.invalid", "b.invalid")).Serve()
	server.Create("seed", "bash")
	for _, name := range []string{"offered", "withdrawn"} {
		expireCopy(server, "seed", name, testbed.WithHosts("a.invalid", "b.invalid"), testbed.Args{"mounts": []testbed.Args{{"source": folder, "target": "d"}}})
	}
	server.Act("recover", "offered", forAnHour)
	testbed.WantShown(t, server.Eval("offered", "cat d/mine"), "mine")
	server.Stop()

	later := bed.WithConfig(testbed.OfferHosts("a.invalid"))
	testbed.Contains(t, later.Must("sessions", "recover", "withdrawn", "--ttl", "3600"), "network: b.invalid.", "not mounted at /workspace/d")
	server = later.Serve()
	if got, files := server.Act("get", "withdrawn"), server.Eval("withdrawn", "ls d").Stdout; fmt.Sprint(got.Network) != "[a.invalid]" || files != "" {
		t.Errorf("the session is %+v, and sees %q", got, files)
	}
}

func TestExpiredSessionsStayWithinTheirBudget(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t, "CTRBOX_LIMITS_RECOVER_DISK=50MiB")
	server := bed.Serve()
	server.Create("seed", "bash")
	server.Shell("seed", "head -c 20M /dev/urandom > f")
	for _, name := range []string{"a", "b", "c"} {
		expireCopy(server, "seed", name)
	}
	server.Stop()
	bed.Must("sessions") // It sweeps.
	if names := fmt.Sprint(expiredNames(t, bed)); names != "[b c]" || len(testbed.DiskFiles(bed)) != 3 {
		t.Errorf("%s are kept, and the disks are %v", names, testbed.DiskFiles(bed))
	}
}

func TestExpiryDeletesAtStrict(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server := bed.With(t, "CTRBOX_SECURITY=strict").Serve()
	server.Create("seed", "bash")
	expireCopy(server, "seed", "s")
	server.Act("destroy", "seed")
	server.Refused("sandbox_session", testbed.Args{"action": "recover", "name": "s"}, "blocked", "strict")
	server.Stop()
	// That holds although the command that sweeps is at another level.
	if names := expiredNames(t, bed); len(names) > 0 {
		t.Errorf("%v are kept", names)
	}
	bed.Settles(nil)
}
