package cluster

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"os"
	"time"

	"ctrbox/internal/api/fault"
)

const (
	minSecret = 32
	tlsName   = "replica.ctrbox.internal"
)

// sharedTLS derives one key and one certificate from the cluster's secret. Both ends of a connection show that certificate, and trust no other.
func sharedTLS(file string) (*tls.Config, error) {
	secret, err := os.ReadFile(file)
	if err != nil {
		return nil, fault.New(fault.InvalidArgument, "cannot read the replicas' shared secret (%v); correct cluster.secret", err)
	}
	if secret = bytes.TrimSpace(secret); len(secret) < minSecret {
		return nil, fault.New(fault.InvalidArgument, "the secret in %s has fewer than %d characters; make one with `openssl rand -hex 32`", file, minSecret)
	}
	seed := sha256.Sum256(append([]byte("ctrbox replica key\n"), secret...))
	key := ed25519.NewKeyFromSeed(seed[:])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), DNSNames: []string{tlsName}, NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
	}
	encoded, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(encoded)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(certificate)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{encoded}, PrivateKey: key}}, MinVersion: tls.VersionTLS13,
		RootCAs: roots, ServerName: tlsName, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert, SessionTicketsDisabled: true,
	}, nil
}
