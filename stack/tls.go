package main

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
	"path/filepath"
	"time"
)

// planTLS makes a new authority and one certificate for 127.0.0.1, which serves RocketMQ's servers and their clients alike.
func (s *stack) planTLS() error {
	files, err := newCertificates()
	if err != nil {
		return err
	}
	dir := filepath.Join(s.opts.dataDir, "tls")
	ca, cert, key := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	s.export("ROCKETMQ_TLS_CA", ca)
	s.export("ROCKETMQ_TLS_CERT", cert)
	s.export("ROCKETMQ_TLS_KEY", key)
	s.tlsFlags = []string{"-Dtls.enable=true", "-Dtls.test.mode.enable=false", "-Dtls.server.mode=enforcing",
		"-Dtls.server.need.client.auth=require", "-Dtls.server.authClient=true", "-Dtls.client.authServer=true"}
	for _, side := range []string{"-Dtls.server.", "-Dtls.client."} {
		s.tlsFlags = append(s.tlsFlags, side+"trustCertPath="+ca, side+"certPath="+cert, side+"keyPath="+key)
	}
	pair, err := tls.X509KeyPair([]byte(files["cert.pem"]), []byte(files["key.pem"]))
	if err != nil {
		return err
	}
	s.remoting.tls = &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	s.remoting.tls.RootCAs.AppendCertsFromPEM([]byte(files["ca.pem"]))
	return writeFiles(dir, files)
}

// newCertificates returns PEM files by name.
func newCertificates() (map[string]string, error) {
	authorityKey, authorityErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(authorityErr, keyErr); err != nil {
		return nil, err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().AddDate(1, 0, 0)
	authority := &x509.Certificate{Subject: pkix.Name{CommonName: "reprise-stack"}, NotBefore: from, NotAfter: until,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	leaf := &x509.Certificate{Subject: pkix.Name{CommonName: loopback}, NotBefore: from, NotAfter: until,
		IPAddresses: []net.IP{net.ParseIP(loopback)}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}
	authorityDER, authorityErr := x509.CreateCertificate(rand.Reader, authority, authority, authorityKey.Public(), authorityKey)
	leafDER, leafErr := x509.CreateCertificate(rand.Reader, leaf, authority, key.Public(), authorityKey)
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return map[string]string{
		"ca.pem": encode("CERTIFICATE", authorityDER), "cert.pem": encode("CERTIFICATE", leafDER),
		"key.pem": encode("PRIVATE KEY", keyDER),
	}, errors.Join(authorityErr, leafErr, keyErr)
}
