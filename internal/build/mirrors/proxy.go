package mirrors

import (
	"crypto/x509"
	"net"

	"ctrbox/internal/egress"
)

// ProxyOptions returns the options of a proxy that reaches these mirrors as the host does, with their credentials, and otherwise follows policy.
func (s Settings) ProxyOptions(policy egress.Policy) egress.Options {
	policy.Registries = s.Registries()
	for _, registry := range policy.Registries {
		if token := s.Token(registry); token != "" {
			registry.User = egress.Token(token)
		}
	}
	return egress.Options{Policy: policy, Upstream: egress.Upstream{HTTP: s.HTTPProxy, HTTPS: s.HTTPSProxy, NoProxy: s.NoProxy}, Roots: s.Roots()}
}

// Roots returns the authorities that the host trusts.
func (s Settings) Roots() *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.CABundle)
	return roots
}

// Loopback returns the HOST:PORT of each mirror on the host's loopback.
func (s Settings) Loopback() (addresses []string) {
	for _, registry := range s.Registries() {
		if host := registry.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
			addresses = append(addresses, net.JoinHostPort(host, egress.Port(registry)))
		}
	}
	return addresses
}
