package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

// Authority is a certificate authority that only one proxy's clients trust. Its JSON holds its private key.
type Authority struct {
	// Certificate and Key are in DER.
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`
}

// NewAuthority makes an authority. It lasts for years, as a session's sandbox may.
func NewAuthority() (Authority, error) {
	now := time.Now()
	certificate, key, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "ctrbox proxy authority"}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(20, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil, nil)
	if err != nil {
		return Authority{}, err
	}
	encoded, err := x509.MarshalECPrivateKey(key)
	return Authority{certificate, encoded}, err
}

// PEM returns the certificate that clients must trust.
func (a Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.Certificate})
}

// certify makes a server's certificate for some names or addresses.
func (a Authority) certify(hosts []string) (*tls.Certificate, error) {
	parent, badCertificate := x509.ParseCertificate(a.Certificate)
	parentKey, badKey := x509.ParseECPrivateKey(a.Key)
	if err := errors.Join(badCertificate, badKey); err != nil {
		return nil, err
	}
	now := time.Now()
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ctrbox proxy"}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(0, 0, 7),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			// Through a proxy, npm checks an address's certificate against the name localhost.
			leaf.IPAddresses, leaf.DNSNames = append(leaf.IPAddresses, address), append(leaf.DNSNames, "localhost")
		} else {
			leaf.DNSNames = append(leaf.DNSNames, host)
		}
	}
	certificate, key, err := issue(leaf, parent, parentKey)
	return &tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: key}, err
}

// issue signs a certificate for a new key. With no parent it signs itself.
func issue(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) ([]byte, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent, parentKey = template, key
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	return certificate, key, err
}
