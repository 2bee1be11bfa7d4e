package main

import (
	"context"
	"fmt"
	"time"

	"ctrbox/internal/e2e/testbed"
	"ctrbox/internal/e2e/testbed/kubebed"
	"ctrbox/internal/server/cluster/kube"
	"ctrbox/internal/state"
)

const fewObjects, manyObjects = 100, 10_000

// measureCluster has two clusters of two replicas, each with an API server of its own. They differ in the number of session objects.
func measureCluster(b *bench) {
	few, many := b.cluster(fewObjects), b.cluster(manyObjects)
	for _, c := range []*kubebed.Cluster{few, many} {
		c.Replicas[0].Create("s", "python")
	}
	time.Sleep(10 * time.Second) // The API server is still busy with the new objects.
	took := b.alternateCalls(func(int) string { return "s" }, few.Replicas[0].Server, few.Replicas[1].Server, many.Replicas[1].Server)
	b.compare("a forwarded session call over a local one, over HTTP", "ms", took[1].median(), took[0].median(), atMost(2))
	b.compare("a forwarded session call with 10,000 session objects over one with 100", "ms", took[2].median(), took[1].median(), atMost(1.2))
	b.cost("a session call on its own replica", "ms", took[0].median())
	b.cost("the same, forwarded", "ms", took[1].median())

	var create, lookUp [2]samples
	for range b.times(20) {
		for i, c := range []*kubebed.Cluster{few, many} {
			name := fmt.Sprint(b.next())
			time.Sleep(refillTime)
			create[i].time(func() { c.Replicas[0].Create(name, "python") })
			time.Sleep(refillTime)
			b.sessionCall(c.Replicas[0].Server, name, &samples{})
			b.sessionCall(c.Replicas[1].Server, name, &lookUp[i])
			c.Replicas[0].Act("destroy", name)
		}
	}
	b.compare("a call that looks its session up, with 10,000 session objects over 100", "ms", lookUp[1].median(), lookUp[0].median(), atMost(1.2))
	b.compare("a create with 10,000 session objects over one with 100", "ms", create[1].median(), create[0].median(), atMost(1.2))
	b.cost("a replica's first call to a session on another", "ms", lookUp[1].median())
	b.cost("a create", "ms", create[1].median())
	b.cost("the API server's and etcd's memory for each object", "KB", float64(many.Plane.ResidentBytes()-few.Plane.ResidentBytes())/(manyObjects-fewObjects)/1000)
	b.measureScan(many)
	b.measureDrain(few)
}

// cluster has objects for the sessions of other owners on other replicas, in the form that ctrbox writes.
func (b *bench) cluster(objects int) *kubebed.Cluster {
	plane, err := kubebed.Start()
	b.Cleanup(plane.Stop)
	b.check(err)
	c := plane.NewCluster(b)
	const writers = 10
	sessions := b.sessionObjects(c)
	atOnce(writers, func(writer int) {
		for n := range objects / writers {
			replica, owner := fmt.Sprint("other-", n%100), fmt.Sprint("token:", writer, "-", n/100)
			_, err := sessions.Write(context.Background(), kube.Object[testbed.Args]{
				Metadata: kube.Metadata{Name: "ctrbox-" + state.RandomID(10), Labels: map[string]string{
					kube.Group + "/cluster": "ctrbox", kube.Group + "/replica": replica, kube.Group + "/owner": state.Digest(10, owner), kube.Group + "/expired": "false",
				}},
				Spec: testbed.Args{"replica": replica, "owner": owner, "writes": 0},
			})
			b.check(err)
		}
	})
	c.Add(b.bed(), b.bed())
	return c
}

// measureScan times what each replica asks once a minute, and for which the API server looks at every object.
func (b *bench) measureScan(c *kubebed.Cluster) {
	sessions := b.sessionObjects(c)
	var took samples
	for range b.times(20) {
		took.time(func() {
			_, err := sessions.List(context.Background(), kube.Group+"/replica=other-0", "0")
			b.check(err)
		})
	}
	b.cost("listing one replica's 100 objects among 10,000", "ms", took.median())
}

func (b *bench) sessionObjects(c *kubebed.Cluster) kube.Kind[testbed.Args] {
	client, err := kube.NewClient(c.API, c.Folder)
	b.check(err)
	return kube.Kind[testbed.Args]{Client: client, Name: "Session", Plural: "sessions"}
}

func (b *bench) measureDrain(c *kubebed.Cluster) {
	const count, bytes = 20, 500e6
	first, second := c.Replicas[0], c.Replicas[1]
	for n := range count - 1 {
		first.Create(fmt.Sprint(n), "python")
	}
	var small, large samples
	small.time(func() { first.Root().Must("drain") })
	b.cost("a drain, for each session with no files", "ms", small[0]/count)
	for n := range count - 1 {
		first.Act("destroy", fmt.Sprint(n))
	}
	first.Root().Must("drain", "--cancel")
	second.Eval("s", fmt.Sprintf("import os; os.system('head -c %d /dev/urandom >large; sync -f .')", int(bytes)))
	large.time(func() { second.Root().Must("drain") })
	b.cost("a drain's rate for files", "MB/s", bytes/1e6*large.perSecond())
}
