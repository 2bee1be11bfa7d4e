//go:build e2e

package sessions

import (
	"testing"

	"ctrbox/internal/e2e/testbed"
)

func TestPandasReadsA200MBFileWithMoreMemory(t *testing.T) {
	server := testbed.New(t).Serve()
	server.Create("s", "python", testbed.WithPackages("pandas"), asking("memory", "2GiB"))
	testbed.WantShown(t, server.Eval("s", `
import os, pandas
rows = "".join(f"{i:07},customer {i:07},2026-01-{i % 28 + 1:02},{i % 1000:03}.25,{i % 7},ok\n" for i in range(100_000))
with open("big.csv", "w") as file:
    file.writelines(["id,name,day,price,count,state\n"] + [rows] * 42)
frame = pandas.read_csv("big.csv")
os.path.getsize("big.csv") // 10**6, frame.shape, float(frame.price.sum())`, testbed.Args{"timeout": 150_000, "wait": 150_000}),
		"(201, (4200000, 6), 2098950000.0)")
}
