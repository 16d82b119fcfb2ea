// Package tlsfiles turns the names of PEM files into a client's TLS settings, which always verify the server.
package tlsfiles

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// Files names PEM files: the authorities to trust in place of the system's, and a client certificate with its key.
type Files struct {
	CA   string `yaml:"ca"`
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
	// ServerName is the name to expect in the server's certificate, if that is not the one that is dialled.
	ServerName string `yaml:"server_name"`
}

// Load reads the files. Its errors do not quote the settings, in case one holds a key in place of a file's name.
func (t *Files) Load() (*tls.Config, error) {
	config := &tls.Config{ServerName: t.ServerName}
	if t.CA != "" {
		authorities, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, fmt.Errorf("tls.ca must name a readable file: %w", withoutPath(err))
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("the file of tls.ca holds no PEM certificate")
		}
	}
	if t.Cert != "" || t.Key != "" {
		pair, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, fmt.Errorf("tls.cert and tls.key must name the PEM files of a certificate and its key: %w",
				withoutPath(err))
		}
		config.Certificates, config.GetClientCertificate = []tls.Certificate{pair}, t.renewing(&pair)
	}
	return config, nil
}

// renewing reads the client certificate again, at most once a second, so that one which is replaced before it
// expires is used without a reload. While the files do not make a pair, as half-way through that, it keeps the last.
func (t *Files) renewing(first *tls.Certificate) func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	var latest atomic.Pointer[tls.Certificate]
	latest.Store(first)
	reading := &rate.Sometimes{Interval: time.Second}
	return func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		reading.Do(func() {
			if pair, err := tls.LoadX509KeyPair(t.Cert, t.Key); err == nil {
				latest.Store(&pair)
			}
		})
		return latest.Load(), nil
	}
}

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return failure.Err
	}
	return err
}

// ForRocketMQ is nil unless one of the variables ROCKETMQ_TLS, ROCKETMQ_TLS_CA, _CERT, _KEY and _SERVER_NAME asks for TLS.
func ForRocketMQ(getenv func(string) string) (*tls.Config, error) {
	const prefix = "ROCKETMQ_TLS"
	files := Files{getenv(prefix + "_CA"), getenv(prefix + "_CERT"), getenv(prefix + "_KEY"), getenv(prefix + "_SERVER_NAME")}
	wanted, err := strconv.ParseBool(cmp.Or(getenv(prefix), strconv.FormatBool(files != Files{})))
	if err != nil {
		return nil, errors.New(prefix + " must be true or false")
	}
	if !wanted {
		return nil, nil
	}
	return files.Load()
}
