package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sys/host"
)

func (b *bench) sessionCall(server *testbed.Server, session string, into *samples) {
	p := b.small("python")
	into.time(func() { b.execute(server, "python", p, testbed.Args{"session": session}) })
}

// alternateSessionCalls times calls to a new Python session through each server.
func (b *bench) alternateSessionCalls(servers ...*testbed.Server) []samples {
	name := func(server int) string { return fmt.Sprint("turns", server) }
	for i, server := range servers {
		server.Create(name(i), "python")
	}
	time.Sleep(2 * refillTime)
	return b.alternateCalls(name, servers...)
}

// alternateCalls times calls to a session through each server, in turns of 50.
func (b *bench) alternateCalls(session func(server int) string, servers ...*testbed.Server) []samples {
	took := make([]samples, len(servers))
	for range b.times(40) {
		for i, server := range servers {
			for range 50 {
				b.sessionCall(server, session(i), &took[i])
			}
		}
	}
	return took
}

// measureTransports times the same session call over stdio, through the relay of a user who is not root, and over HTTP.
func measureTransports(b *bench) {
	const user = 64101
	bed := b.bed("CTRBOX_POOL_MIN=0")
	token := strings.TrimSpace(bed.Must("token", "add", "bench"))
	daemon := bed.Listen("--listen", "127.0.0.1:0")
	took := b.alternateSessionCalls(serve(bed), daemon.User(user).Serve(), daemon.OverHTTP(http.DefaultClient, token))
	b.compare("a session call through the relay over one on stdio", "ms", took[1].median(), took[0].median(), atMost(2))
	b.compare("a session call over HTTP over one on stdio", "ms", took[2].median(), took[0].median(), atMost(2))
}

func measureSessions(b *bench) {
	ctx, bed := context.Background(), b.bed()
	server, base := serve(bed), b.baseline(bed, "python")
	var call, exec, create, container samples
	var ours, plain struct{ pause, resume, destroy samples }
	for range b.times(20) {
		time.Sleep(refillTime)
		create.time(func() { server.Create("s", "python") })
		time.Sleep(refillTime)
		container.add(base.newContainer(b.small("python")))
		id := base.startIdle()
		task := base.loadTask(id)
		exec.add(base.taskExec(task, b.small("python")))
		for range 50 {
			b.sessionCall(server, "s", &call)
		}
		for range 3 {
			ours.pause.time(func() { server.Act("pause", "s") })
			ours.resume.time(func() { server.Act("resume", "s") })
			plain.pause.time(func() { b.check(task.Pause(ctx)) })
			plain.resume.time(func() { b.check(task.Resume(ctx)) })
		}
		ours.destroy.time(func() { server.Act("destroy", "s") })
		time.Sleep(refillTime / 4)
		plain.destroy.time(func() { b.check(base.client.Remove(ctx, id)) })
	}
	b.compare("a Python session call over task.Exec", "ms", call.median(), exec.median(), atMost(0.02))
	b.compare("create over a new container", "ms", create.median(), container.median(), atMost(0.1))
	b.compare("pause over containerd's own", "ms", ours.pause.median(), plain.pause.median(), atMost(1.25))
	b.compare("resume over containerd's own", "ms", ours.resume.median(), plain.resume.median(), atMost(1.25))
	b.compare("destroy over containerd's kill and delete", "ms", ours.destroy.median(), plain.destroy.median(), atMost(2))
	b.measureLongSession()
}

func (b *bench) measureLongSession() {
	bed := b.bed("CTRBOX_POOL_MIN=0")
	server := serve(bed)
	server.Create("long", "python")
	pids := map[string]int{"server": server.Process.Pid}
	for sandbox := range bed.Cgroup().Children() {
		pids["agent"] = b.agentOf(bed, sandbox)
	}
	var took samples
	after := func(calls int) map[string]float64 {
		for range calls {
			b.sessionCall(server, "long", &took)
		}
		return map[string]float64{"server": peak(pids["server"]), "agent": peak(pids["agent"])}
	}
	// The first calls grow both heaps until their garbage collectors start, which is no leak.
	early, late := after(b.times(2000)), after(b.times(10_000))
	for _, name := range []string{"server", "agent"} {
		b.compare(fmt.Sprintf("the %s's peak memory after %d more session calls", name, b.times(10_000)), "MB", late[name], early[name], atMost(1.1))
	}
}

func measureCrowd(b *bench) {
	crowds := [2]int{b.times(20), b.times(200)}
	var servers [2]*testbed.Server
	var free int64
	for i, count := range crowds {
		servers[i] = serve(b.bed())
		free = host.AvailableMemory()
		for n := range count {
			servers[i].Create(fmt.Sprint(n), "python")
			b.sessionCall(servers[i], fmt.Sprint(n), &samples{})
		}
	}
	time.Sleep(5 * refillTime)
	b.cost("the host's memory for each idle Python session", "MB", float64(free-host.AvailableMemory())/1e6/float64(crowds[1]))
	var call, get [2]samples
	for round := range b.times(50) {
		for i, server := range servers {
			name := fmt.Sprint(round % crowds[i])
			for range 20 {
				b.sessionCall(server, name, &call[i])
				get[i].time(func() { server.Act("get", name) })
			}
		}
	}
	what := fmt.Sprintf(" with %d sessions over one with %d", crowds[1], crowds[0])
	b.compare("a call"+what, "ms", call[1].median(), call[0].median(), atMost(1.5))
	b.compare("a get"+what, "ms", get[1].median(), get[0].median(), atMost(1.5))
	for i, server := range servers {
		for n := range crowds[i] {
			server.Act("destroy", fmt.Sprint(n))
		}
	}
}
