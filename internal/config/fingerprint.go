package config

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"

	"github.com/reprise-mq/reprise/internal/tlsfiles"
)

// FileDigest is the Digest that Load would give the file now, or empty if the file cannot be read.
func FileDigest(path string) string {
	data, err := read(path)
	if err != nil {
		return ""
	}
	return digest(data)
}

func digest(data []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(data)) }

// fingerprint tells versions of a section apart. It covers the TLS files that the section names, unless those are nil.
func fingerprint[Section any](section Section, named ...*tlsfiles.Files) string {
	data, _ := json.Marshal(section) // A section that cannot be marshalled has been refused.
	for _, files := range named {
		if files == nil {
			continue
		}
		for _, path := range []string{files.CA, files.Cert, files.Key} {
			content, _ := os.ReadFile(path) // Likewise one that names a file which cannot be read.
			data = append(data, content...)
		}
	}
	return fmt.Sprintf("%x", sha256.Sum256(data))
}
