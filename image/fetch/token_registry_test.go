package fetch

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"podinit/internal/imagetest"
	"podinit/internal/podtest"
)

// tokenIssuer serves signed tokens as docker-registry verifies them. Each user may reach only the namespace of that
// name. It also returns the certificate that the registry is to trust.
func tokenIssuer(t *testing.T) (issuer http.HandlerFunc, certificate []byte) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	check(t, err)
	encode := func(format string, args ...any) string {
		return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, format, args...))
	}
	issuer = func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		access := ""
		if scope := strings.Split(r.FormValue("scope"), ":"); len(scope) == 3 && strings.HasPrefix(scope[1], user+"/") {
			access = fmt.Sprintf(`{"type":"repository","name":%q,"actions":["pull","push"]}`, scope[1])
		}
		signed := encode(`{"alg":"RS256","x5c":[%q]}`, base64.StdEncoding.EncodeToString(der)) + "." +
			encode(`{"iss":"test","aud":"test","exp":%d,"access":[%s]}`, template.NotAfter.Unix(), access)
		sum := sha256.Sum256([]byte(signed))
		signature, _ := rsa.SignPKCS1v15(nil, key, crypto.SHA256, sum[:])
		_, _ = fmt.Fprintf(w, `{"token":"%s.%s"}`, signed, encode("%s", signature))
	}
	return issuer, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// The real registry checks real tokens, and skopeo writes the logins, one for each namespace.
func TestDockerRegistryWithTokens(t *testing.T) {
	podtest.Need(t, "skopeo")
	dir := imagetest.NewHome(t)
	issuer, certificate := tokenIssuer(t)
	imagetest.Files{"issuer.pem": certificate, "run/made": nil}.Write(dir)
	imagetest.Tags{"1": imagetest.Index(oneFile("f=1"))}.Layout().Write(dir + "/oci")

	// One address serves both, and counts what Docker Hub would.
	routes := http.NewServeMux()
	front := httptest.NewServer(routes)
	t.Cleanup(front.Close)
	host := front.Listener.Addr().String()
	const auth = "auth: {token: {realm: '%s/token', service: test, issuer: test, rootcertbundle: %s/issuer.pem}}"
	behind := &url.URL{Scheme: "http", Host: startRegistry(t, dir, fmt.Sprintf(auth, front.URL, dir))}
	proxy := httputil.NewSingleHostReverseProxy(behind)
	var pulls atomic.Int32
	routes.Handle("/token", issuer)
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/manifests/") {
			pulls.Add(1)
		}
		proxy.ServeHTTP(w, r)
	})
	shell(t, dir, `for team in red blue; do
		skopeo login --tls-verify=false -u $team -p x `+host+`/$team
		skopeo copy -q --all --dest-tls-verify=false oci:oci:1 docker://`+host+`/$team/app:1
	done`)

	s := newStore(t, trusting(host))
	check(t, s.tryPull(t.Context(), host+"/red/app:1"), s.tryPull(t.Context(), host+"/blue/app:1"))
	wantLines(t, s.files(host+"/blue/app:1"), "f=1")
	wantError(t, s.tryPull(t.Context(), host+"/green/app:1"), "log in with")
	before := pulls.Load()
	check(t, s.tryPull(t.Context(), host+"/red/app:1"))
	if spent := pulls.Load() - before; spent != 0 {
		t.Errorf("confirming a stored image cost %d pulls", spent)
	}
}
