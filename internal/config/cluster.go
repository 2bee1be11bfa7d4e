package config

import (
	"cmp"
	"net"
	"os"
	"regexp"
)

// Cluster makes the daemon one replica of many.
type Cluster struct {
	// Name is the same on all replicas, and is empty on a single machine.
	Name string `toml:"name"`
	// Replica is this one's name, and must stay with its state folder.
	Replica string `toml:"replica"`
	// Host and Port are where the other replicas reach it.
	Host string `toml:"host"`
	Port int    `toml:"port"`
	// Secret is a file whose content all replicas share.
	Secret string `toml:"secret"`
	// API is the URL of the Kubernetes API, and Account the folder with a service account's files.
	API     string `toml:"api"`
	Account string `toml:"account"`
}

var labelForm = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

// complete fills in what a pod knows of itself.
func (c *Cluster) complete() error {
	if c.Name == "" {
		return nil
	}
	hostname, _ := os.Hostname()
	c.Replica = cmp.Or(c.Replica, hostname)
	if host := os.Getenv("KUBERNETES_SERVICE_HOST"); host != "" {
		c.API = cmp.Or(c.API, "https://"+net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT")))
	}
	const label = "be up to 63 small letters, digits and dashes"
	return firstBroken([]rule{
		{labelForm.MatchString(c.Name), "cluster.name", label},
		{labelForm.MatchString(c.Replica), "cluster.replica", label},
		{c.Host != "" && !net.ParseIP(c.Host).IsUnspecified(), "cluster.host", "be the address at which the other replicas reach this one"},
		{c.Secret != "", "cluster.secret", "name the file with the secret that the replicas share"},
		{c.API != "", "cluster.api", "be the URL of the Kubernetes API, as this is no pod"},
	})
}
