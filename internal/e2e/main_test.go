package main

import (
	"testing"

	"ctrbox/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
