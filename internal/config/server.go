package config

// Server shapes `ctrbox serve --listen`.
type Server struct {
	// Group, a name or a number, may use the unix socket.
	Group string `toml:"group"`
	// Drain is how long a server that is told to stop waits for the calls under way.
	Drain Duration `toml:"drain"`

	TLSCert string `toml:"tls_cert"`
	TLSKey  string `toml:"tls_key"`
	// PlainHTTP allows HTTP without TLS on an address that is not loopback.
	PlainHTTP bool `toml:"plain_http"`
	// Hosts adds to the names under which the server may be addressed. Origins lists the web pages that may call it.
	Hosts   []string `toml:"hosts"`
	Origins []string `toml:"origins"`
	// ReadTimeout is how long a request's headers may take, and each MiB of its body.
	ReadTimeout Duration `toml:"read_timeout"`
}
