package main

import (
	"testing"

	"ctrbox/runtimes"
)

func TestEveryLanguageHasABaselineAndTargets(t *testing.T) {
	for _, r := range runtimes.Languages() {
		if row := toolchains[r.Name]; len(row.commands) == 0 || row.latencyTarget == 0 || row.rateTarget == 0 {
			t.Errorf("%s needs a whole row in toolchains", r.Name)
		}
	}
}

func TestEachLanguageHasFortyRealPrograms(t *testing.T) {
	for _, set := range programSets {
		if count := len(set.sources()); count == 0 || set.target != 0 && count < 40 {
			t.Errorf("%s has %d programs", set.file, count)
		}
	}
}
