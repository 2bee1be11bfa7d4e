package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/sys/mounts"
)

func measureImports(b *bench) {
	const five = "import collections, datetime, json, random, re\nprint(json.loads('%d') * 3)\n"
	bed := b.bed()
	server, base := serve(bed), b.baseline(bed, "python")
	var ours, plain samples
	for range b.times(100) {
		p := programOf(five, b.next())
		ours.time(func() { b.execute(server, "python", p) })
		settle(server)
		plain.add(base.noSandbox(programOf(five, b.next())))
	}
	b.compare("five standard imports in Python over no sandbox", "ms", ours.median(), plain.median(), atMost(0.1))
	server.Stop()

	b.compareLibrary("pandas", "python", "import pandas as pd\nprint(pd.Series([%d] * 3).sum())\n")
	b.compareLibrary("sympy", "python", "import sympy\nprint(sympy.Integer(%d) * 3)\n")
	b.check(testbed.BuildImages("ml"))
	b.compareLibrary("scikit-learn", "ml", "from sklearn.linear_model import LinearRegression\nprint(LinearRegression(n_jobs=%d).n_jobs * 3)\n")
	b.compareLibrary("torch", "ml", "import torch\nprint(int(torch.tensor([%d] * 3).sum()))\n")
}

// compareLibrary times the first and the later calls of a program that imports a library, from a layer unless the image is ml.
func (b *bench) compareLibrary(library, image, format string) {
	bed, args, name := b.bed(), testbed.Args{"ml": true}, library+" with ml"
	first := []string{"run", "-l", "python", "-c", "pass", "--ml"}
	if image != "ml" {
		args, name, first = testbed.WithPackages(library), library+" from a layer", append(first[:len(first)-1], "--with", library)
	}
	bed.Must(first...)
	base := b.baseline(bed, image)
	if image != "ml" {
		base.showPackages(bed.Layers()[0].Folder)
	}
	base.noSandbox(programOf(format, b.next()))

	var cold, warm, plain samples
	for range b.times(5) {
		server := bed.Serve()
		awaitAvailable(server, 1)
		for call := 1; call <= 13; call++ {
			into, p := &samples{}, programOf(format, b.next())
			if call == 1 {
				into = &cold
			} else if call >= 4 {
				into = &warm
			}
			into.time(func() { b.execute(server, "python", p, args) })
			settle(server)
		}
		server.Stop()
		time.Sleep(refillTime)
		plain.add(base.noSandbox(programOf(format, b.next())))
	}
	b.compare(name+": the first call over no sandbox", "ms", cold.median(), plain.median(), atMost(1.1))
	b.compare(name+": from the fourth call on", "ms", warm.median(), plain.median(), atMost(0.05))
}

// showPackages gives the plain processes a layer, as the user's own packages.
func (base *baseline) showPackages(folder string) {
	target := filepath.Join(base.chroot, "packages")
	base.check(errors.Join(os.MkdirAll(target, 0o755), mounts.Bind(folder, target, true)))
	base.template.ImageEnv = append(slices.Clip(base.template.ImageEnv), "PYTHONUSERBASE=/packages")
}
