#!/bin/sh
# Runs make in a Mac's virtual machine, on a copy of this checkout. The copy lies on the machine's own disk,
# since a shared folder may be missing or read-only, and cannot hold Linux's bin/ beside the Mac's.
# Usage: make-there.sh ARGUMENT..., from the checkout, after `make images`
set -eu

# What earlier runs have built and fetched stays. Any Go from 1.21 on fetches the one that go.mod names.
# shellcheck disable=SC2016 # The machine's shell expands these.
there='
	mkdir -p ~/ctrbox-checkout
	cd ~/ctrbox-checkout
	find . -mindepth 1 -maxdepth 1 ! -name bin ! -name .tools -exec rm -rf {} +
	tar -x -f - --warning=no-unknown-keyword
	hack/setup.sh --go </dev/null
	GOTOOLCHAIN=auto make "$@" </dev/null'

find . -mindepth 1 -maxdepth 1 ! -name bin ! -name libexec ! -name dist ! -name .tools |
	COPYFILE_DISABLE=1 tar -c -f - -T - | bin/ctrbox enter -- sh -euc "$there" sh "$@"
