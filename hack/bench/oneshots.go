package main

import (
	"fmt"
	"slices"
	"time"

	"ctrbox/internal/e2e/testbed"
)

func measureLatency(b *bench) {
	bed := b.bed()
	server := serve(bed)
	for _, language := range b.languages {
		base := b.baseline(bed, language)
		idle := base.loadTask(base.startIdle())
		base.taskExec(idle, b.small(language))
		b.execute(server, language, b.small(language))
		time.Sleep(refillTime)

		var ours, plain, exec, container samples
		rounds := b.times(100)
		if base.compiled {
			rounds = b.times(40)
		}
		for round := range rounds {
			p := b.small(language)
			ours.time(func() { b.execute(server, language, p) })
			settle(server)
			plain.add(base.noSandbox(b.small(language)))
			if round%5 == 0 {
				exec.add(base.taskExec(idle, b.small(language)))
				container.add(base.newContainer(b.small(language)))
				// The kernel takes a container's namespaces apart after it is gone.
				time.Sleep(50 * time.Millisecond)
			}
		}
		b.report.addLatency(language, ours, plain, exec, container)
		b.compare(language+": a one-shot over no sandbox, median", "ms", ours.median(), plain.median(), atMost(toolchains[language].latencyTarget))
	}
}

func measureRate(b *bench) {
	bed := b.bed()
	server := serve(bed)
	for _, language := range b.languages {
		base, calls := b.baseline(bed, language), b.times(1000)
		if base.compiled {
			calls = b.times(100)
		}
		var ours, plain samples
		for range 2 {
			for range calls / 2 {
				p := b.small(language)
				ours.time(func() { b.execute(server, language, p) })
			}
			settle(server)
			time.Sleep(refillTime)
			for range calls / 2 {
				plain.add(base.noSandbox(b.small(language)))
			}
		}
		b.compare(fmt.Sprintf("%s: %d calls back to back over no sandbox", language, len(ours)), "/s", ours.perSecond(),
			plain.perSecond(), atLeast(toolchains[language].rateTarget))
		if language == "python" {
			b.compare("python: p99 back to back over no sandbox's median", "ms", ours.quantile(0.99), plain.median(), atMost(1))
			b.compareCallers(server)
		}
	}
}

func (b *bench) compareCallers(server *testbed.Server) {
	calls := b.times(32) * 32
	took, idle := map[int]*samples{2: {}, 32: {}}, map[int]float64{}
	for range 8 {
		for callers, rounds := range took {
			idle[callers] -= b.idleSeconds()
			*rounds = append(*rounds, atOnce(callers, func(int) {
				for range calls / callers {
					b.execute(server, "python", b.small("python"))
				}
			}))
			idle[callers] += b.idleSeconds()
			settle(server)
			time.Sleep(refillTime)
		}
	}
	busy := 100 * (1 - idle[2]/took[2].seconds())
	b.compare(fmt.Sprintf("python: rate with 32 callers over that with 2, who keep the cores %.0f%% busy", busy), "/s",
		took[32].perSecond()*float64(calls), took[2].perSecond()*float64(calls), atLeast(1))
}

func measureMiss(b *bench) {
	bed := b.bed("CTRBOX_POOL_MIN=0", "CTRBOX_POOL_REUSE=false")
	server := serve(bed)
	for _, language := range b.languages {
		base := b.baseline(bed, language)
		base.newContainer(b.small(language))
		b.execute(server, language, b.small(language))
		var ours, container samples
		for range b.times(15) {
			time.Sleep(refillTime / 2)
			p := b.small(language)
			ours.time(func() { b.execute(server, language, p) })
			time.Sleep(refillTime / 2)
			container.add(base.newContainer(b.small(language)))
		}
		b.compare(language+": a pool miss over a plain new container", "ms", ours.median(), container.median(), atMost(1.25))
	}
	if hits := testbed.PoolStats(server).Hits; hits > 0 {
		b.Fatalf("%d calls hit the pool", hits)
	}
}

func measureComputing(b *bench) {
	bed := b.bed()
	server := serve(bed)
	for _, language := range b.languages {
		base, rounds := b.baseline(bed, language), 100_000
		start := base.noSandbox(programOf(base.busy, 1))
		took := base.noSandbox(programOf(base.busy, rounds))
		for ; took < start+400*time.Millisecond; took = base.noSandbox(programOf(base.busy, rounds)) {
			rounds *= 2
		}
		rounds = int(float64(rounds) * 2 / (took - start).Seconds())
		var ours, plain samples
		for n := range b.times(6) {
			p := programOf(base.busy, rounds+n)
			ours.time(func() { b.execute(server, language, p) })
			settle(server)
			plain.add(base.noSandbox(p))
		}
		b.compare(language+": two seconds of computing over no sandbox, fastest", "ms", slices.Min(ours), slices.Min(plain), atMost(1.05))
	}
}
