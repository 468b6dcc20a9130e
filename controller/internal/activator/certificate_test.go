package activator

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestARenewedCertificateServesOnceItsKeyHasCome(t *testing.T) {
	certificateFile, keyFile := filepath.Join(t.TempDir(), "certificate"), filepath.Join(t.TempDir(), "key")
	write := func(name, kind string, der []byte, serial int64) {
		at := time.Unix(serial, 0)
		if err := errors.Join(os.WriteFile(name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600),
			os.Chtimes(name, at, at)); err != nil {
			t.Fatal(err)
		}
	}
	issue := func(serial int64) (writeKey func()) {
		public, private, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{SerialNumber: big.NewInt(serial)}
		write(certificateFile, "CERTIFICATE",
			must(x509.CreateCertificate(rand.Reader, template, template, public, private)), serial)
		return func() { write(keyFile, "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)), serial) }
	}
	issue(1)()
	c := must(LoadCertificate(certificateFile, keyFile))
	served := func() int64 { return must(c.config.GetCertificate(nil)).Leaf.SerialNumber.Int64() }
	writeKey := issue(2)
	halfway := served()
	writeKey()
	if halfway != 1 || served() != 2 {
		t.Errorf("it served %d, and then %d", halfway, served())
	}
}

func TestACertificateIsASmallRegularFile(t *testing.T) {
	large := filepath.Join(t.TempDir(), "large")
	if err := os.WriteFile(large, make([]byte, 1<<20+1), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{large, t.TempDir()} {
		if _, err := LoadCertificate(name, name); err == nil ||
			!strings.Contains(err.Error(), "not a file of at most 1 MiB") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
