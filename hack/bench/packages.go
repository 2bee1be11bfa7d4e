package main

import (
	"time"

	"ctrbox/internal/e2e/testbed"
)

func measurePackages(b *bench) {
	bed := b.bed()
	// The command line waits for an install, however long it takes.
	bed.Must("run", "--with", "pandas", "-l", "python", "-c", "import pandas")
	bed.Must("run", "--with", "serde_json@1", "-l", "rust", "-c", "let _one = 1;")
	server, base := serve(bed), b.baseline(bed, "python")

	var install, container, with, without samples
	for range b.times(15) {
		server.Create("s", "python")
		time.Sleep(refillTime)
		install.time(func() {
			if !server.Install("s", "pandas").Cached {
				b.Fatal("pandas was not cached")
			}
		})
		container.add(base.newContainer(b.small("python")))
		server.Act("destroy", "s")
	}
	b.compare("a cached install of pandas over a new container", "ms", install.median(), container.median(), atMost(0.15))

	const usingJSON = "fn main() {\n    let n: u64 = serde_json::from_str(\"%d\").unwrap();\n    println!(\"{}\", serde_json::json!(n * 3));\n}\n"
	before := testbed.PoolStats(server)
	for range b.times(20) {
		time.Sleep(refillTime / 2)
		with.time(func() {
			b.execute(server, "rust", programOf(usingJSON, b.next()), testbed.Args{"packages": "serde_json@1"})
		})
		time.Sleep(refillTime / 2)
		without.time(func() { b.execute(server, "rust", b.small("rust")) })
		b.execute(server, "python", b.small("python"), testbed.Args{"packages": "pandas"})
	}
	b.compare("rust: a call with cached serde_json over one without", "ms", with.median(), without.median(), atMost(3))
	b.state("pool misses of one-shots with cached packages", "calls", float64(testbed.PoolStats(server).Misses-before.Misses), atMost(0))
}

func measureML(b *bench) {
	bed := b.bed()
	b.check(testbed.BuildImages("ml"))
	server, base := serve(bed), b.baseline(bed, "ml")
	const importing = "import numpy, pandas\nprint(int(numpy.sum([%d] * 3)))\n"
	ml := testbed.Args{"ml": true}
	b.execute(server, "python", programOf(importing, b.next()), ml)
	time.Sleep(10 * refillTime)
	var ours, plain samples
	for range b.times(20) {
		ours.time(func() { b.execute(server, "python", programOf(importing, b.next()), ml) })
		settle(server)
		plain.add(base.noSandbox(programOf(importing, b.next())))
	}
	b.compare("import numpy, pandas with ml over no sandbox", "ms", ours.median(), plain.median(), atMost(0.1))
}
