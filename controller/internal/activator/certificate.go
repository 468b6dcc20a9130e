package activator

import (
	"crypto/tls"
	"fmt"
	"os"
	"sync"
	"time"
)

// A Certificate is the operator's pair of PEM files. They are read again when they have been renewed.
type Certificate struct {
	certificateFile, keyFile string
	config                   *tls.Config

	mu       sync.Mutex
	pair     *tls.Certificate
	modified [2]time.Time
}

// LoadCertificate fails unless the files make a pair now.
func LoadCertificate(certificateFile, keyFile string) (*Certificate, error) {
	c := &Certificate{certificateFile: certificateFile, keyFile: keyFile}
	c.config = &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			// Halfway through a renewal the files do not match, and the old pair serves.
			pair, _ := c.current()
			return pair, nil
		},
	}
	if _, err := c.current(); err != nil {
		return nil, fmt.Errorf("the operator's TLS certificate %s and key %s: %w", certificateFile, keyFile, err)
	}
	return c, nil
}

func (c *Certificate) current() (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var modified [2]time.Time
	for i, name := range []string{c.certificateFile, c.keyFile} {
		if info, err := os.Stat(name); err == nil && (!info.Mode().IsRegular() || info.Size() > 1<<20) {
			return c.pair, fmt.Errorf("%s is not a file of at most 1 MiB", name)
		} else if err == nil {
			modified[i] = info.ModTime()
		}
	}
	if c.pair != nil && modified == c.modified {
		return c.pair, nil
	}
	pair, err := tls.LoadX509KeyPair(c.certificateFile, c.keyFile)
	if err == nil {
		c.pair, c.modified = &pair, modified
	}
	return c.pair, err
}
