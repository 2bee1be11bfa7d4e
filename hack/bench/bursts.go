package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"ctrbox/internal/e2e/testbed"
)

func measureBursts(b *bench) {
	bed := b.bed()
	server, base := serve(bed), b.baseline(bed, "python")
	var ours, plain samples
	for range 3 {
		for range b.times(30) {
			name, p := fmt.Sprint(b.next()), b.small("python")
			ours.time(func() {
				server.Create(name, "python")
				b.execute(server, "python", p, testbed.Args{"session": name})
				server.Act("destroy", name)
			})
		}
		time.Sleep(5 * refillTime)
		for range b.times(30) {
			plain.time(func() { base.newContainer(b.small("python")) })
		}
	}
	b.compare("create, one call and destroy, back to back, over a plain container's create and delete", "ms", ours.mean(), plain.mean(), atMost(0.6))
	server.Stop()

	count := b.times(100)
	containers := base.startAtOnce(count)
	what := fmt.Sprintf("%d creates at once over as many plain containers", count)
	b.compare(what, "ms", b.createAtOnce(serve(bed), count), containers, atMost(1.1))
	ready := b.bed(fmt.Sprint("CTRBOX_POOL_MIN_BY_LANGUAGE=python=", count), fmt.Sprint("CTRBOX_POOL_DISKS=", count), fmt.Sprint("CTRBOX_POOL_MAX=", 2*count))
	server = ready.Serve()
	awaitAvailable(server, count)
	b.compare(what+", where that many are kept ready", "ms", b.createAtOnce(server, count), containers, atMost(0.15))
}

// atOnce returns the milliseconds until all of the work is done.
func atOnce(count int, work func(n int)) float64 {
	var took samples
	took.time(func() {
		var working sync.WaitGroup
		for n := range count {
			working.Go(func() { work(n) })
		}
		working.Wait()
	})
	return took[0]
}

// createAtOnce ends the server.
func (b *bench) createAtOnce(server *testbed.Server, count int) float64 {
	took := atOnce(count, func(n int) { server.Create(fmt.Sprint(n), "python") })
	for n := range count {
		server.Act("destroy", fmt.Sprint(n))
	}
	server.Stop()
	time.Sleep(5 * refillTime)
	return took
}

// startAtOnce times containers until each has started a Python that waits, as a session's does.
func (base *baseline) startAtOnce(count int) float64 {
	ids := make([]string, count)
	took := atOnce(count, func(n int) {
		task := base.task([]string{"python3", "-c", fmt.Sprintf("import time; open('up-%d', 'w').close(); time.sleep(3600)", n)})
		_, err := base.client.Start(context.Background(), task)
		base.check(err)
		ids[n] = task.ID
		base.awaitFile(fmt.Sprint("up-", n))
	})
	atOnce(count, func(n int) { base.check(base.client.Remove(context.Background(), ids[n])) })
	time.Sleep(5 * refillTime)
	return took
}

func measureSessionWork(b *bench) {
	bed := b.bed()
	server := serve(bed)
	for _, language := range []string{"javascript", "typescript"} {
		base := b.baseline(bed, language)
		server.Create(language, language)
		var ours, plain samples
		for n := range b.times(5) {
			p := programOf(base.busy, 100_000_000+n)
			ours.time(func() { b.execute(server, language, p, testbed.Args{"session": language}) })
			plain.add(base.noSandbox(p))
		}
		b.compare(language+": a top-level loop in a session over no sandbox", "ms", ours.median(), plain.median(), atMost(1.5))
	}

	base := b.baseline(bed, "python")
	server.Create("python", "python")
	var ours, plain samples
	for range b.times(200) {
		plain.add(base.noSandbox(b.small("python")))
		b.sessionCall(server, "python", &ours)
	}
	b.compare("a Python session call, right after other work, over no sandbox", "ms", ours.median(), plain.median(), atMost(0.09))
}
